"""Checks on settings, and the limits past which a network is refused."""

import math
import numbers
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")

MAX_WIDTH = 1_000_000
MAX_LAYERS = 10_000
MAX_NESTING = 50
MAX_UNITS = 10_000_000
MAX_INPUTS = 2**24  # which may be sparse
MAX_PARAMETERS = 1_000_000_000
MAX_THREADS = 1024
# The engine counts in 64 bits, and multiplies some counts together.
MAX_COUNT = 10**15
_PRECISIONS = ("float32", "bfloat16")
MAX_SEED = 2**64 - 1

FLOAT32_MAX = 3.4028234e38
# Anything smaller is flushed to zero by the engine.
FLOAT32_TINY = 1.2e-38


def integer(name: str, value: object, minimum: int = 0, maximum: int = MAX_COUNT) -> int:
    """Return `value` as an int, if it is a whole number within the bounds."""
    if isinstance(value, bool) or not isinstance(value, int | numbers.Integral):
        raise ValueError(f"{name} must be a whole number, not {value!r}.")
    number = int(value)
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum:,}, not {number:,}.")
    if number > maximum:
        raise ValueError(f"{name} is {number:,}, past the limit of {maximum:,}.")
    return number


def real(
    name: str,
    value: object,
    *,
    at_least: float = -math.inf,
    above: float = -math.inf,
    at_most: float = math.inf,
    below: float = math.inf,
) -> float:
    """Return `value` as a float, if it is finite in float32 and within the bounds."""
    if isinstance(value, bool) or not isinstance(value, float | int | numbers.Real):
        raise ValueError(f"{name} must be a number, not {value!r}.")
    try:
        number = float(value)
    except OverflowError:  # a whole number past float64
        number = math.inf
    if not abs(number) <= FLOAT32_MAX:
        raise ValueError(f"{name} must be finite in float32, not {number}.")
    if not (at_least <= number <= at_most and above < number < below):
        bounds = {"at least": at_least, "above": above, "at most": at_most, "below": below}
        wanted = [f"{word} {bound:g}" for word, bound in bounds.items() if math.isfinite(bound)]
        raise ValueError(f"{name} must be {' and '.join(wanted)}, not {number:g}.")
    return number


def flag(name: str, value: object) -> bool:
    """Return `value` as a bool. Text is refused, because "False" would be true."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def optional_flag(name: str, value: object) -> bool | None:
    """Return `value` as a bool, or None for none."""
    return None if value is None else flag(name, value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    """Return `value`, if it is one of the options."""
    if not isinstance(value, str) or value not in options:
        listed = ", ".join(repr(option) for option in options)
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.")
    return value


def as_list(name: str, values: Iterable[_Item]) -> list[_Item]:
    """Return the values as a list. Passing a single item is the usual mistake."""
    if not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list, not {values!r:.60}.")
    return list(values)


def optional_seed(value: object) -> int | None:
    """Return a seed as an int, or None for none."""
    return None if value is None else integer("seed", value, 0, MAX_SEED)


def seed_or_fresh(seed: int | None) -> int:
    """Return the seed, or a new one from the operating system."""
    return int.from_bytes(os.urandom(8)) if seed is None else seed


def thread_count(threads: object) -> int:
    """Return a number of threads as the engine takes it: 0 for the default."""
    return 0 if threads is None else integer("threads", threads, 1, MAX_THREADS)


def caller_level() -> int:
    """Return the `stacklevel` at which a warning names the first line outside the library."""
    frame, level = sys._getframe(1), 1  # noqa: SLF001
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("scarecrow.", "sklearn.")
    ):
        frame, level = frame.f_back, level + 1
    return level


def quoted(names: Sequence[object], max_names: int = 10) -> str:
    """Return, for a message, the first few names."""
    more = f" and {len(names) - max_names:,} more" if len(names) > max_names else ""
    return ", ".join(f"{name!r:.80}" for name in names[:max_names]) + more


def plural(count: int, noun: str) -> str:
    """Return, for a message, "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def allows_bfloat16(precision: object) -> bool:
    """Return whether a `precision` is "bfloat16", and not "float32"."""
    return precision == "bfloat16" or choice("precision", precision, _PRECISIONS) != "float32"
