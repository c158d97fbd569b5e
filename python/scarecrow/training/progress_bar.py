"""The progress bar. tqdm is imported only when one is about to appear."""

import sys
import time
from collections.abc import Callable
from typing import Any, Self

from scarecrow._base.system import interactive_shell

_DELAY_SECONDS = 0.5
_REFRESH_SECONDS = 0.1


def _in_notebook() -> bool:
    return hasattr(interactive_shell(), "kernel")


def _someone_is_watching() -> bool:
    return _in_notebook() or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


class ProgressBar:
    """Shows how far some work is.

    Args:
        wanted: True or False; or None for after half a second, on a terminal or in a notebook.
        total: How many units of work there are.
        status: Returns how many are done, and some text. It is called only when they will be shown.
    """

    def __init__(
        self, wanted: bool | None, total: int, status: Callable[[], tuple[int, str]]
    ) -> None:
        self._wanted, self._total, self._status = wanted, total, status
        self._due = time.monotonic() + _DELAY_SECONDS if wanted is None else 0
        self._bar: Any = None

    def refresh(self) -> None:
        """Draw the bar, if it is wanted and due."""
        if self._wanted is False or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _REFRESH_SECONDS
        self._wanted = self._wanted or _someone_is_watching()
        if self._wanted:
            self._draw()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Leave the bar, if there is one, showing where the work ended."""
        if self._wanted:
            self._draw()
            self._bar.close()

    def _draw(self) -> None:
        done, text = self._status()
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(
                total=self._total,
                initial=done,
                dynamic_ncols=True,
                postfix=text,
                # Without the rate, so that the scores fit 80 columns.
                bar_format="{percentage:3.0f}%|{bar}| {remaining} left{postfix}",
                # Notebooks show standard error as a warning.
                file=sys.stdout if _in_notebook() else sys.stderr,
            )
        self._bar.n = done
        self._bar.set_postfix_str(text)
