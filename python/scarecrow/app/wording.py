"""Messages and numbers, as the page words them."""

import math
import re
from collections.abc import Iterable

# The label of the control that stands for each of the command's options.
READING_LABELS = {
    "encoding": "Encoding",
    "decimal": "Decimal mark",
    "date-format": "Date format",
    "missing": "Missing values",
    "sheet": "Sheet",
    "header": "Header row",
}
LABELS = READING_LABELS | {
    "target": "Target",
    "task": "It holds",
    "type": "Read as",
    "drop": "Read as",
    "group": "Group",
    "time": "Time",
    "keep-outliers": "Keep wild targets",
}
# A column's name is in quotes, so one that looks like an option does not match.
_OPTION = re.compile(
    rf"(?<![^ (])(?P<verb>[Pp]ass )?--(?P<option>{'|'.join(LABELS)})(?![\w-])"
    r"(?P<marks> \. or --decimal ,)?(?P<value> (?=cp\d|utf-|-?\d|'%))?"
)
_MAX_DIGITS = 10  # as many as `scarecrow predict` writes


def for_the_page(message: object) -> str:
    """Return a message that names the page's controls in place of the command's options."""

    def control(match: re.Match[str]) -> str:
        verb = {"Pass ": "Set ", "pass ": "set "}.get(match["verb"], "")
        return f"{verb}“{LABELS[match['option']]}”{' to ' if match['value'] else ''}"

    return _OPTION.sub(control, str(message))


def rounded(values: Iterable[float], error: float) -> list[str]:
    """Return numbers down to the second significant digit of their error."""
    if not 1e-9 < error < 1e12:
        return [f"{value:.{_MAX_DIGITS}g}" for value in values]
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return [f"{value:z,.{decimals}f}" for value in values]
