"""Fitting a perceptron, with scikit-learn's rules for when to slow down and when to stop."""

from __future__ import annotations

import math
import warnings
from abc import ABC, abstractmethod
from contextlib import closing
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import column_or_1d, validate_data

from scarecrow._base.arrays import Doubles, Floats, Matrix, as_inputs, check_finite
from scarecrow._base.system import threads_of
from scarecrow._base.versions import Versioned
from scarecrow.data.duplicates import copies_in
from scarecrow.data.splitting import hold_out
from scarecrow.estimators.mlp import lbfgs
from scarecrow.estimators.mlp.epochs import Criterion, Epochs, Examples, SolverState
from scarecrow.estimators.mlp.parameters import SIDES, Parameters
from scarecrow.estimators.mlp.weights import INPUT_FORMS, Weights
from scarecrow.estimators.options import RandomSource, draw_seed, row_weights
from scarecrow.model.state import OptimizerState

_MIN_ADAPTIVE_RATE = 1e-6


class Perceptron(Versioned, Weights, ABC):
    """What the classifier and the regressor share."""

    n_outputs_: int
    best_loss_: float | None
    best_validation_score_: float | None
    validation_scores_: list[float] | None
    _solver_state: SolverState | None

    @abstractmethod
    def _learn_targets(self, y: NDArray[Any], fresh: bool, incremental: bool) -> None:
        """Set `n_outputs_`, `out_activation_` and any classes, or check `y` against them."""

    @abstractmethod
    def _targets(self, y: NDArray[Any], name: str) -> Matrix:
        """Return targets as the engine takes them."""

    @abstractmethod
    def _criterion(self) -> Criterion:
        """Return the loss."""

    @abstractmethod
    def _validation_score(self, logits: Floats, examples: Examples) -> float:
        """Return what `score` would."""

    def _weigh(self, examples: Examples) -> Doubles | None:
        return examples.weights

    def _strata(self, targets: Matrix) -> Matrix | None:
        return None

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Fit the model to inputs [rows, features], which may be sparse, and their targets.

        With `early_stopping=True`, `X_val` and `y_val` take the place of a share of the rows.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("A validation set needs both X_val and y_val.")
        if X_val is not None and (not self.early_stopping or self.solver == "lbfgs"):
            raise ValueError('X_val needs early_stopping=True, and solver="adam" or "sgd".')
        given = None if X_val is None else (X_val, y_val, sample_weight_val)
        return self._fit((X, y, sample_weight), given, incremental=False)

    def _to_pickle(self) -> dict[str, Any]:
        state = {name: each for name, each in vars(self).items() if name != "_parameters"}
        state |= {name: getattr(self, name) for name in SIDES if name in state}
        if saved := state.get("_solver_state"):
            optimizer = self._parameters.optimizer
            state["_solver_state"] = optimizer and (*optimizer, *saved[1:])
        return state

    def _from_pickle(self, state: dict[str, Any], version: int) -> None:
        if version == 1 and "_memory" in state:
            state["_solver_state"] = state.pop("_memory")
        optimizer = None
        if saved := state.get("_solver_state"):
            name, updates, planes, *rates = saved
            if version == 1:  # which listed two planes, or None for one that was not kept
                named = zip(("first_moment", "second_moment"), planes, strict=True)
                planes = {key: flat for key, flat in named if flat is not None}
            optimizer = OptimizerState(name, updates, planes)
            state["_solver_state"] = SolverState(name, *rates)
        self.__dict__.update(state)
        for name in state.keys() & SIDES:
            self.__dict__.setdefault("_parameters", Parameters(optimizer))
            setattr(self, name, [np.array(each) for each in state[name]])

    def _read(self, X: Any, y: Any, fresh: bool, name: str) -> tuple[Matrix, NDArray[Any]]:
        x = None if fresh else self._as_it_is(X)
        is_plain = type(y) is np.ndarray and y.dtype.kind in "biufU"
        if x is None or not is_plain or y.shape != x.shape[:1]:
            x, y = validate_data(self, X, y, reset=fresh, multi_output=True, **INPUT_FORMS)
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        return check_finite(as_inputs(x, x.shape[1], name), name), y

    def _fit(
        self, training: tuple[Any, Any, Any], given: tuple[Any, Any, Any] | None, incremental: bool
    ) -> Self:
        self._check_settings()
        hidden = self._hidden_widths()
        if self.early_stopping and incremental:
            raise ValueError("partial_fit takes one epoch, so it cannot have early_stopping=True.")
        fresh = not self.__sklearn_is_fitted__() or not (self.warm_start or incremental)
        if fresh:  # or a failure below would leave old weights beside new classes
            for name in ("_parameters", *SIDES):
                self.__dict__.pop(name, None)
        x, y = self._read(*training[:2], fresh, "X")
        self._learn_targets(y, fresh, incremental)
        examples = Examples(x, self._targets(y, "y"), row_weights(training[2], x.shape[0]))
        examples = examples._replace(weights=self._weigh(examples))
        if fresh:  # a later batch may be too small to judge by
            examples.check_precision()
        validation = None
        if given:
            x_val, y_val = self._read(*given[:2], False, "X_val")
            weights = row_weights(given[2], x_val.shape[0], "sample_weight_val")
            validation = Examples(x_val, self._targets(y_val, "y_val"), weights)
            validation = validation._replace(weights=self._weigh(validation))

        random = RandomSource(self.random_state)
        widths = [x.shape[1], *hidden, self.n_outputs_]
        if fresh:
            self._draw_weights(widths, random.state, x.dtype)
            self.n_layers_, self.n_iter_, self.t_ = len(widths), 0, 0
        net, layers = self._network(), self._parameters.dense_layers()
        if (present := [net.input_count, *(each.output_count for each in layers)]) != widths:
            raise ValueError(
                f"The model has layers of {present}, so it cannot go on with {widths}."
            )
        if self.solver == "lbfgs":
            epochs = self._epochs(examples, (None, {}), x.shape[0], 0)
            with closing(epochs.driver):
                self.n_iter_, self.loss_ = lbfgs.minimise(
                    epochs, self.max_iter, self.max_fun, self.tol, bool(self.verbose)
                )
            return self
        if self.early_stopping and not validation:
            examples, validation = self._hold_out(examples, random.state)
        self._start_records(fresh, incremental)
        self._descend(examples, validation, random.seed(), incremental)
        return self

    def _hold_out(
        self, examples: Examples, random: np.random.RandomState
    ) -> tuple[Examples, Examples]:
        count, strata = len(examples.y), self._strata(examples.y)
        if (copies := copies_in(examples.x, examples.y)) is None:
            kept, held = train_test_split(
                np.arange(count),
                test_size=self.validation_fraction,
                random_state=random,
                stratify=strata,
            )
        else:
            classes = None if strata is None else strata[:, 0]
            mask = hold_out(count, self.validation_fraction, draw_seed(random), classes, copies)
            kept, held = np.flatnonzero(~mask), np.flatnonzero(mask)
        if len(held) < 2:
            raise ValueError("The validation set is too small. Raise validation_fraction.")
        return examples.take(kept), examples.take(held)

    def _start_records(self, fresh: bool, incremental: bool) -> None:
        fresh = fresh or not hasattr(self, "loss_curve_")
        if fresh:
            self.loss_curve_: list[float] = []
        if fresh or self.early_stopping != (self.best_loss_ is None):
            self.best_loss_, self.best_validation_score_, self.validation_scores_ = (
                (None, -math.inf, []) if self.early_stopping else (math.inf, None, None)
            )
        if fresh or not incremental:
            self._solver_state, self._stalled_epochs = None, 0
        self.n_iter_ = 0

    def _epochs(
        self,
        examples: Examples,
        optimizer: tuple[str | None, dict[str, float]],
        batch_size: int,
        seed: int,
    ) -> Epochs:
        net = self._network()
        self._parameters.follow_network(examples.x.dtype)
        return Epochs(
            net,
            examples,
            self._criterion(),
            optimizer,
            self.alpha,
            bool(self.shuffle),
            batch_size=batch_size,
            seed=seed,
            start=self.t_,
            threads=threads_of(self.n_jobs),
            device=self.device,
            # A line search needs a loss that is smooth at a finer scale than bfloat16's.
            precision=self.precision if optimizer[0] else "float32",
        )

    def _descend(
        self, examples: Examples, validation: Examples | None, seed: int, incremental: bool
    ) -> None:
        rows = len(examples.y)
        wanted = min(200, rows) if self.batch_size == "auto" else int(self.batch_size)
        if wanted > rows:
            warnings.warn(f"batch_size is clipped to the {rows:,} rows.", stacklevel=4)
        epochs = self._epochs(examples, self._optimizer(), min(wanted, rows), seed)
        epochs.resume(self._solver_state)
        best = epochs.net.parameters if validation else None
        predict = partial(epochs.net.predict, threads=threads_of(self.n_jobs))
        try:
            for _ in range(1 if incremental else self.max_iter):
                self._record(epochs.run(self.learning_rate_init), rows)
                if validation is None:
                    self._follow_loss()
                elif self._follow_score(self._validation_score(predict(validation.x), validation)):
                    best = epochs.net.parameters
                if self.solver == "sgd" and self.learning_rate == "invscaling":
                    epochs.rate_factor = (self.t_ + 1) ** -self.power_t
                if self._stalled_epochs > self.n_iter_no_change and self._gives_up(epochs):
                    return
        finally:  # after Ctrl-C or a divergence too
            epochs.driver.close()
            if best is not None:
                epochs.net.parameters = best
            self._solver_state = epochs.saved()
        if not incremental:
            warnings.warn(
                f"Stochastic Optimizer: Maximum iterations ({self.max_iter}) were not enough "
                "to converge.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _record(self, loss: float, rows: int) -> None:
        self.n_iter_ += 1
        self.t_ += rows
        self.loss_ = loss
        self.loss_curve_.append(loss)
        if self.verbose:
            print(f"Iteration {self.n_iter_}, loss = {loss:.8f}")

    def _follow_loss(self) -> None:
        assert self.best_loss_ is not None
        self._stalled_epochs = (
            0 if self.loss_ <= self.best_loss_ - self.tol else self._stalled_epochs + 1
        )
        self.best_loss_ = min(self.best_loss_, self.loss_)

    def _follow_score(self, score: float) -> bool:
        """Return whether it is the best so far."""
        best = self.best_validation_score_
        assert best is not None
        assert self.validation_scores_ is not None
        self.validation_scores_.append(score)
        if self.verbose:
            print(f"Validation score: {score:f}")
        self._stalled_epochs = 0 if score >= best + self.tol else self._stalled_epochs + 1
        self.best_validation_score_ = max(best, score)
        return score > best

    def _gives_up(self, epochs: Epochs) -> bool:
        """Return whether a stall ends the fit. If not, it lowers the rate."""
        rate = self.learning_rate_init * epochs.rate_factor
        adapts = (
            self.solver == "sgd" and self.learning_rate == "adaptive" and rate > _MIN_ADAPTIVE_RATE
        )
        if adapts:
            epochs.rate_factor /= 5
            self._stalled_epochs = 0
        if self.verbose:
            outcome = f"The rate is now {rate / 5:g}" if adapts else "Stopping"
            print(f"No gain of tol={self.tol:g} in {self.n_iter_no_change} epochs. {outcome}.")
        return not adapts
