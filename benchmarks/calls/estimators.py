"""The MLP estimators' calls, beside scikit-learn's, in float64 as most users have their data."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from contenders import OURS, Work, repeated
from harness import Case
from workloads import Workload


def contender(ours: bool, method: str, framed: bool, settings: Any, workload: Workload) -> Work:
    import pandas as pd
    from sklearn import neural_network

    from scarecrow import estimators

    warnings.simplefilter("ignore")
    library = estimators if ours else neural_network
    kind = library.MLPClassifier if workload.classifies else library.MLPRegressor
    model = kind(hidden_layer_sizes=workload.widths[1:-1], random_state=0, **settings)

    def data(rows: int) -> tuple[Any, Any]:
        x, y = workload._replace(rows=rows).data()
        x = x.astype(np.float64)
        return pd.DataFrame(x).add_prefix("x") if framed else x, y.ravel()

    x, y = data(workload.rows)
    if method != "fit":
        model.set_params(max_iter=1).fit(*data(200))
    return repeated(getattr(model, method), *([x] if method.startswith("predict") else [x, y]))


def case(
    title: str, method: str, workload: Workload, framed: bool = False, **settings: Any
) -> Case:
    contenders = {
        name: partial(contender, name == OURS, method, framed, settings)
        for name in (OURS, "scikit-learn")
    }
    rounds = 2 if method == "fit" else 5
    return Case(f"MLP `{method}`, {title}", contenders, workload, rounds)


def shape(rows: int, inputs: int, outputs: int, density: float = 1) -> Workload:
    return Workload("", (inputs, 100, outputs), 200, rows, density=density)


TEXT = shape(4000, 50_000, 4, 0.002)
STEADY = {"tol": 0, "n_iter_no_change": 10**6}
CASES = [
    case("4,000 x 50,000 CSR at 0.2%", "predict", TEXT),
    case("one row of that", "predict", TEXT._replace(rows=1)),
    case("4,000 x 50,000 CSR at 0.2%, 2 epochs", "fit", TEXT, max_iter=2),
    case("6,000 x 300 CSR at 10%, 5 epochs", "fit", shape(6000, 300, 2, 0.1), max_iter=5),
    case("one row of 30", "predict_proba", shape(1, 30, 3)),
    case("one row of 30, a frame", "predict_proba", shape(1, 30, 3), framed=True),
    case("70,000 x 45", "predict_proba", shape(70_000, 45, 6)),
    case("70,000 x 45, a frame", "predict", shape(70_000, 45, 1), framed=True),
    case("9,000 x 45", "score", shape(9000, 45, 6)),
    case("32 rows of 30", "partial_fit", shape(32, 30, 3)),
    case("3,000 rows of 90", "partial_fit", shape(3000, 90, 1)),
    case("L-BFGS, 5,000 x 30, 50 steps", "fit", shape(5000, 30, 2), solver="lbfgs", max_iter=50),
    case("L-BFGS, 300 x 400, 20 steps", "fit", shape(300, 400, 1), solver="lbfgs", max_iter=20),
    case("early stopping", "fit", shape(2000, 17, 1), early_stopping=True, max_iter=30, **STEADY),
]
