"""Labels, weights, splits and folds."""
