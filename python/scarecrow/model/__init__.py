"""A network and an ensemble, their state, and their file."""
