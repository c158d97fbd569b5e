"""A network as a table of text."""

from scarecrow.layers.parameters import ParameterLayer
from scarecrow.layers.residual import ResidualLayer, walk
from scarecrow.state import State


class Summary(str):
    """Text that shows as itself, without quotes, at a prompt or in a notebook."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def summarise(state: State) -> Summary:
    """Return a line for each layer, with its output shape and parameter count, and the totals."""
    lines = [("", "Layer", "Output", "Parameters"), ("", "inputs", f"[rows, {state.inputs}]", "")]
    for (path, layer), spec in zip(walk(state.layers), state.blueprint.specs, strict=True):
        if isinstance(layer, ResidualLayer):
            name, count = f"ResidualLayer: adds the input of {path}.0", 0
        else:
            name, count = repr(layer), layer.parameter_count
        lines.append((path, name, f"[rows, {spec.width}]", f"{count:,}"))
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
    total = f"{state.blueprint.parameter_count:,} parameters"
    notes = [total + (f", of which {frozen:,} frozen" if frozen else "")]
    notes += [f"{side} scaled: {method}" for side, method in state.methods.items() if method]
    return Summary("\n".join(map(str.rstrip, [text[0], rule, *text[1:], rule, "; ".join(notes)])))
