"""Cross-validation, and searching for settings with it."""

from scarecrow.data.folds import Fold
from scarecrow.model_selection.cross_validation import CrossValidation, cross_validate
from scarecrow.model_selection.searching import SearchResult, search

__all__ = ["CrossValidation", "Fold", "SearchResult", "cross_validate", "search"]
