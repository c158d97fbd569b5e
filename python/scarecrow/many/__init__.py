"""Many networks at once: jobs, ensembles, cross-validation and search."""
