"""Filling in the templates, which escape every value."""

from typing import Any

import jinja2

from scarecrow.workflow import describing
from scarecrow.workflow.scores import figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("scarecrow.workflow"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["describing"] = describing
_TEMPLATES.filters["figure"] = figure


def render(template: str, **values: Any) -> str:
    """Return a whole template."""
    return _TEMPLATES.get_template(template).render(values)


def part(name: str, *values: Any) -> str:
    """Return one of the macros in parts.html."""
    return str(getattr(_TEMPLATES.get_template("parts.html").module, name)(*values))
