"""A network as a table."""

from collections import Counter
from collections.abc import Iterable

from scarecrow._base import checks
from scarecrow.layers.parameter_layer import ParameterLayer
from scarecrow.layers.residual import ResidualLayer, walk
from scarecrow.model.state import State


class Summary(str):
    """Text that shows as itself, without quotes, at a prompt, and as a table in a notebook."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def _summary(text: str, html: str) -> Summary:
    summary = Summary(text)
    summary.html = html
    return summary


def summarise_all(summaries: Iterable[Summary]) -> Summary:
    """Return each distinct summary once, with how many networks have it."""
    titled = [
        (f"{checks.plural(count, 'network')} of", each)
        for each, count in Counter(summaries).items()
    ]
    return _summary(
        "\n\n".join(f"{title}\n{each}" for title, each in titled),
        "".join(f"<p>{title}</p>{each.html}" for title, each in titled),
    )


def _as_html(lines: list[tuple[str, str, str, str]], footer: str) -> str:
    from html import escape

    def row(tag: str, line: tuple[str, ...]) -> str:
        sides = zip(line, ("left", "left", "left", "right"), strict=True)
        cells = (
            f'<{tag} style="text-align: {side}">{escape(text)}</{tag}>' for text, side in sides
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(row("td", line) for line in lines[1:])
    return (
        f"<table><thead>{row('th', lines[0])}</thead><tbody>{body}</tbody></table><p>{footer}</p>"
    )


def summarise(state: State) -> Summary:
    """Return a line for each layer, with its output shape and parameter count, and the totals."""
    lines = [("", "Layer", "Output", "Parameters"), ("", "inputs", f"[rows, {state.inputs}]", "")]
    for (path, layer), width in zip(walk(state.layers), state.blueprint.widths, strict=True):
        if isinstance(layer, ResidualLayer):
            name, count = f"ResidualLayer: adds the input of {path}.0", 0
        else:
            name, count = repr(layer), layer.parameter_count
        lines.append((path, name, f"[rows, {width}]", f"{count:,}"))
    widths = [max(len(line[column]) for line in lines) for column in range(4)]
    text = [
        f"{path:<{widths[0]}}  {name:<{widths[1]}}  {shape:<{widths[2]}}  {count:>{widths[3]}}"
        for path, name, shape, count in lines
    ]
    rule = "-" * len(text[0])
    frozen = sum(
        layer.parameter_count
        for _, layer in walk(state.layers)
        if isinstance(layer, ParameterLayer) and layer.frozen
    )
    total = f"{sum(layer.parameter_count for layer in state.layers):,} parameters"
    notes = [total + (f", of which {frozen:,} frozen" if frozen else "")]
    notes += [
        f"{side} scaled: {method}" for side, method in state.scaling_methods.items() if method
    ]
    footer = "; ".join(notes)
    plain = "\n".join(map(str.rstrip, [text[0], rule, *text[1:], rule, footer]))
    return _summary(plain, _as_html(lines, footer))
