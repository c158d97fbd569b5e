"""What the plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

_MAX_DOTS = 5000
_MAX_LEGEND_ENTRIES = 12


def axes(ax: Axes | None) -> Axes:
    """Return the axes given, or new ones in a figure of their own."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def plain(text: object, width: int = 32) -> str:
    """Return a user's text, short enough to fit, so that Matplotlib cannot take it for TeX."""
    printable = "".join(each if each.isprintable() else " " for each in str(text))
    short = printable if len(printable) <= width else printable[: width - 1] + "…"
    return short.replace("$", r"\$")


def dots(ax: Axes, x: NDArray[Any], y: NDArray[Any], colours: Any = "C0") -> None:
    """Scatter some points: smaller and fainter if there are many, and a sample of very many."""
    chosen = np.random.default_rng(0).permutation(len(x))[:_MAX_DOTS]
    ax.scatter(
        x[chosen],
        y[chosen],
        c=colours if isinstance(colours, str) else colours[chosen],
        s=np.clip(500 / np.sqrt(len(chosen)), 8, 60),
        alpha=0.85 if len(x) < 200 else 0.55,
        linewidths=0,
        rasterized=len(x) > 200,
    )


def class_colours(count: int) -> NDArray[np.float64]:
    """Return red, green and blue from 0 to 1, for each class."""
    from matplotlib import colormaps

    if count == 2:  # a red, and a green that is blue enough to be told from it by anyone
        return np.array([[0.9, 0.27, 0.2], [0, 0.68, 0.5]])
    colours: NDArray[np.float64] = colormaps["tab10"](np.arange(count) % 10)[:, :3]
    return colours


def class_legend(ax: Axes, names: Sequence[object]) -> None:
    """Name the classes' colours, if they are few."""
    from matplotlib.lines import Line2D

    if len(names) <= _MAX_LEGEND_ENTRIES:
        marks = [
            Line2D([], [], marker="o", linestyle="", color=tuple(colour))
            for colour in class_colours(len(names))
        ]
        ax.legend(marks, [plain(name) for name in names], fontsize="small", loc="best")
