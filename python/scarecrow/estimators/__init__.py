"""Models with scikit-learn's interface: its own MLP made fast, and models for raw tables."""

from scarecrow._base.errors import needing_extra
from scarecrow._base.versions import publish

with needing_extra("scarecrow.estimators", "estimators"):
    from scarecrow.estimators.mlp.classifier import MLPClassifier
    from scarecrow.estimators.mlp.regressor import MLPRegressor
    from scarecrow.estimators.table.classifier import TableClassifier
    from scarecrow.estimators.table.regressor import TableRegressor
    from scarecrow.tabular.reader import ColumnWarning

__all__ = ["ColumnWarning", "MLPClassifier", "MLPRegressor", "TableClassifier", "TableRegressor"]
publish(globals())
