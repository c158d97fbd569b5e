"""Filling in the page's templates, which escape every value."""

from typing import Any

import jinja2

from scarecrow.workflow.html import TEMPLATES

_TEMPLATES = TEMPLATES.overlay(
    loader=jinja2.ChoiceLoader(
        [jinja2.PackageLoader(name) for name in ("scarecrow.app", "scarecrow.workflow")]
    )
)


def part(name: str, *values: Any) -> str:
    """Return one of the macros in page.html."""
    return str(getattr(_TEMPLATES.get_template("page.html").module, name)(*values))
