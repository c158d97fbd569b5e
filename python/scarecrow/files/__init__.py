"""Reading tables as people save them, and writing them back in the same dialect."""
