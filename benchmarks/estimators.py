"""Whole fits of the estimators: the MLP beside scikit-learn's, and a million-row table."""

import warnings

import numpy as np

from harness import figure, print_header, print_row, seconds_of


def mlp_fits() -> None:
    from sklearn import datasets, neural_network
    from sklearn.model_selection import cross_val_score
    from sklearn.preprocessing import scale

    from scarecrow.estimators import MLPClassifier

    title = "Milliseconds for `MLPClassifier().fit`, on scaled data"
    print_header(title, "data", "scarecrow", "scikit-learn", "lead", "5-fold accuracies")
    for name in ("iris", "digits", "breast_cancer"):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        x = scale(x)
        models = [kind(random_state=0) for kind in (MLPClassifier, neural_network.MLPClassifier)]
        with warnings.catch_warnings(action="ignore"):
            # Several in a row, so that the other's threads have stopped spinning.
            rounds = [
                [min(seconds_of(model.fit, x, y) for _ in range(3)) for model in models]
                for _ in range(3)
            ]
            accuracies = [f"{cross_val_score(model, x, y).mean():.3f}" for model in models]
        ours, theirs = 1e3 * np.min(rounds, axis=0)
        print_row(name, figure(ours), figure(theirs), f"{theirs / ours:.1f}", ", ".join(accuracies))


def a_million_rows() -> None:
    import pandas as pd

    from scarecrow.estimators import TableClassifier

    random, rows = np.random.default_rng(0), 1_000_000
    numbers, shops = random.normal(size=(rows, 16)), random.zipf(1.2, rows) % 100_000
    table = pd.DataFrame(numbers).assign(shop=pd.Series(shops).map("shop {}".format))
    y = numbers[:, 0] * numbers[:, 1] + shops % 2 + random.normal(size=rows) > 0.5
    title = f"`TableClassifier` on a million rows of 16 numbers and {len(set(shops)):,} levels"
    print_header(title, "time limit", "seconds", "out-of-fold log loss")
    for limit in (None, 20):
        model = TableClassifier(time_limit=limit, random_state=0, progress=False)
        seconds = seconds_of(model.fit, table, y)
        print_row(limit, figure(seconds), f"{model.oof_scores_['log_loss']:.4f}")


def estimators() -> None:
    mlp_fits()
    a_million_rows()
