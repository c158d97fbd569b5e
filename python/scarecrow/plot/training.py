"""Scores against epochs."""

import io
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scarecrow._base.system import interactive_shell
from scarecrow.plot.drawing import axes, plain


def training_curves(
    history: Mapping[str, Sequence[float]], score: str = "loss", *, ax: Axes | None = None
) -> Axes:
    """Draw a score at each epoch, for training and any validation, and mark the best epoch."""
    if not isinstance(history, Mapping):
        raise TypeError('history must be what `train` returns, or a dict such as {"loss": [...]}.')
    curves = {"training": history[score], "validation": history.get(f"val_{score}")}
    ax = axes(ax)
    for label, values in curves.items():
        if values is not None:
            marker = "o" if len(values) < 15 else ""
            ax.plot(range(1, len(values) + 1), values, label=label, marker=marker)
    if (best := getattr(history, "best_epoch", None)) is not None:
        ax.axvline(best + 1, color="grey", linestyle=":", label="best epoch")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.set(xlabel="epoch", ylabel=plain(score))
    ax.legend(loc="upper right" if score in ("loss", "mae", "rmse") else "lower right")
    return ax


class LiveCurves:
    """A callback that redraws the curves in a notebook, in place, while a network trains.

    Args:
        seconds: The least time between plots. The last is drawn when the cell ends.
    """

    def __init__(self, seconds: float = 0.3) -> None:
        self._seconds, self._due = seconds, 0.0
        self._history: Mapping[str, Sequence[float]] = {}
        self._display: Any = None

    def __call__(self, _: object, history: Mapping[str, Sequence[float]]) -> None:
        """Take an epoch's scores."""
        self._history = history
        if self._display is None:
            self._start()
        elif time.monotonic() >= self._due:
            self._display.update(self._render(), raw=True)
        else:
            return
        self._due = time.monotonic() + self._seconds

    def _start(self) -> None:
        if (shell := interactive_shell()) is None:
            raise RuntimeError("LiveCurves needs a notebook. Elsewhere, use training_curves.")

        def finish(_: object) -> None:
            shell.events.unregister("post_run_cell", finish)
            self._display.update(self._render(), raw=True)
            self._display = None

        display = sys.modules["IPython"].display.display
        self._display = display(self._render(), raw=True, display_id=True)
        shell.events.register("post_run_cell", finish)

    def _render(self) -> dict[str, Any]:
        scores = [name for name in self._history if not name.startswith("val_")]
        figure, file = Figure((4.5 * len(scores), 3.2), layout="constrained"), io.BytesIO()
        for score, ax in zip(
            scores, figure.subplots(1, len(scores), squeeze=False)[0], strict=True
        ):
            training_curves(self._history, score, ax=ax)
        figure.savefig(file, format="png")
        return {"image/png": file.getvalue(), "text/plain": f"{len(self._history['loss'])} epochs"}
