"""What each column of a table holds, and how it is encoded for a network."""
