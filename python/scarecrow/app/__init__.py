"""The page on which a network is watched while it learns."""
