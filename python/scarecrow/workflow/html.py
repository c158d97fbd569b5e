"""Filling in the templates, which escape every value."""

from typing import Any

import jinja2

from scarecrow.workflow import describing
from scarecrow.workflow.scores import format_score

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("scarecrow.workflow"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["describing"] = describing
TEMPLATES.filters["format_score"] = format_score


def render(template: str, **values: Any) -> str:
    """Return a whole template."""
    return TEMPLATES.get_template(template).render(values)
