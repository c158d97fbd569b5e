"""Models with scikit-learn's interface: its own MLP made fast, and models for raw tables."""

from scarecrow.errors import needing_extra

with needing_extra("scarecrow.estimators", "estimators"):
    from scarecrow.estimators.mlp.classifier import MLPClassifier
    from scarecrow.estimators.mlp.regressor import MLPRegressor
    from scarecrow.estimators.table.classifier import TableClassifier
    from scarecrow.estimators.table.encoding import ColumnWarning
    from scarecrow.estimators.table.regressor import TableRegressor

__all__ = ["ColumnWarning", "MLPClassifier", "MLPRegressor", "TableClassifier", "TableRegressor"]
