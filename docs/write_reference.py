"""Writes reference.md from the docstrings of the public names: `make reference`."""

import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

import scarecrow as sc
from scarecrow import estimators

PAGE = Path(__file__).with_name("reference.md")
NAMESPACES = {"sc": sc, "sc.plot": sc.plot, "sc.export": sc.export, "estimators": estimators}
# Each has the names that are defined in these modules or packages, in this order.
SECTIONS = {
    "Networks": (
        "model.network",
        "model.perceptrons",
        "model.loading",
        "model.tracing",
        "model.quantizing",
    ),
    "Layers": ("layers.base", "layers.dense", "layers"),
    "Trainers": ("training.trainer", "training.optimizers", "training.history"),
    "Losses": ("model.losses",),
    "Schedules and stopping": ("training",),
    "Many networks": ("model.ensemble", "parallel", "model_selection", "data.folds"),
    "Estimators": ("estimators.table", "estimators", "tabular"),
    "Plots": ("plot",),
    "Export and import": ("export", "importing"),
    "Helpers and errors": ("data", "_base"),
}


def public_names() -> dict[str, Any]:
    return {
        f"{prefix}.{name}": getattr(module, name)
        for prefix, module in NAMESPACES.items()
        for name in module.__all__
    }


def defining_modules() -> dict[str, str]:
    """Return where each public name is defined. A class's `__module__` is its public path."""
    package = griffe.load("scarecrow", search_paths=[PAGE.parents[1] / "python"])
    return {name: package[name.removeprefix("sc.")].canonical_path for name in public_names()}


def signature(name: str, thing: Any) -> str:
    """Return the call, without the annotations, which an editor shows better."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(thing).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    call = f"{name}{inspect.Signature(parameters)}"
    return "```py\n" + textwrap.fill(call, 100, subsequent_indent="    ") + "\n```"


def paragraphs(thing: Any) -> Iterator[str]:
    text = inspect.cleandoc(thing.__doc__)
    for section in griffe.Docstring(text).parse("google", warnings=False):
        match section.kind.value:
            case "text":
                yield section.value
            case "admonition":  # an example
                yield f"```py\n{section.value.contents}\n```"
            case kind:
                title = {"parameters": "argument", "attributes": "attribute"}.get(kind, kind)
                yield f"| {title} | |\n|---|---|\n" + "\n".join(
                    f"| `{getattr(item, 'name', item.annotation)}` "
                    f"| {' '.join(item.description.split())} |"
                    for item in section.value
                )


def members(kind: type) -> dict[str, Any]:
    """Return the library's own documented methods and properties, inherited ones included."""
    return {
        name: member
        for base in reversed(kind.__mro__)
        if base.__module__.startswith("scarecrow")
        for name, entry in vars(base).items()
        if not name.startswith(("_", "set_"))
        and (inspect.isroutine(member := getattr(entry, "fn", entry)) or type(entry) is property)
        and member.__doc__
    }


def entry(name: str, thing: Any, owners: dict[object, str]) -> Iterator[str]:
    """Yield a name's paragraphs. `owners` has the class that each member was first shown under."""
    yield f"### {name}"
    is_class = inspect.isclass(thing)
    if not (is_class and (issubclass(thing, Exception | dict) or inspect.isabstract(thing))):
        yield signature(name, thing)
    yield from paragraphs(thing)
    shared: dict[str, list[str]] = {}
    for member_name, member in members(thing).items() if is_class else ():
        if (owner := owners.setdefault(member, name)) != name:
            shared.setdefault(owner, []).append(f"`{member_name}`")
        elif isinstance(member, property):
            yield f"**`{member_name}`**: {' '.join(member.__doc__.split())}"
        else:
            yield f"#### {thing.__name__}.{member_name}"
            yield signature(member_name, getattr(member, "__func__", member)).replace("cls, ", "")
            yield from paragraphs(member)
    if shared := {owner: names for owner, names in shared.items() if owner != "sc.Layer"}:
        yield " ".join(f"As in `{owner}`: {', '.join(names)}." for owner, names in shared.items())


def page() -> str:
    left, owners, homes = public_names(), dict[object, str](), defining_modules()
    parts = [
        "# Reference",
        "`make reference` writes this page from the docstrings. It assumes `import scarecrow as sc`"
        "\nand `from scarecrow import estimators`.",
        " · ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in SECTIONS),
    ]
    for title, modules in SECTIONS.items():
        parts.append(f"## {title}")
        for module in modules:
            for name in list(left):
                if homes[name].startswith(f"scarecrow.{module}"):
                    parts += entry(name, left.pop(name), owners)
    if left:
        raise ValueError(f"No section has {', '.join(left)}.")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
