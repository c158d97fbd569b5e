"""A table model's encoders in C: a struct for a row, and a function that predicts from it."""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

from scarecrow.export.c_functions import (
    COLUMN_FUNCTIONS,
    ROW,
    commented,
    float_literal,
    initialiser,
)
from scarecrow.export.columns import spellings
from scarecrow.tabular.encoders import SOFT_LIMIT, Category, Date, Number
from scarecrow.tabular.numbers import missing_codes
from scarecrow.tabular.schema import Schema
from scarecrow.tabular.target_encoding import CODE_BITS, key_offsets

# The keywords of C and C++, and the macros of their compilers and headers that look like names.
_RESERVED = re.compile(
    r"align(as|of)|(and|or|xor|not)(_eq)?|asm|auto|bit(and|or)|bool|break|case|catch|char(\d+_t)?"
    r"|class|compl(ex)?|concept|const(eval|expr|init)?|\w+_cast|continue|co_\w+|decltype|default"
    r"|delete|do|double|else|enum|explicit|export|extern|false|float|for|friend|goto|if|inline|int"
    r"|long|mutable|namespace|new|noexcept|nullptr|operator|private|protected|public|register"
    r"|requires|restrict|return|short|(un)?signed|sizeof|static(_assert)?|struct|switch|template"
    r"|this|thread_local|throw|true|try|type(def|id|name|of)|union|using|virtual|void|volatile"
    r"|wchar_t|while|errno|linux|unix|i386|std(in|out|err)|math_errhandling|I|NAN|NULL|EOF|INFINITY"
    r"|DOMAIN|SING|(OVER|UNDER)FLOW|[TP]LOSS|(M|FP|HUGE|MATH|EXIT|RAND)_\w+"
)


def row_code(schema: Schema, outputs: int, macro: str) -> str:
    """Return the part of a header that follows `$_predict`."""
    return _RowCode(schema).text(outputs, macro)


def _identifiers(names: Iterable[str]) -> dict[str, str]:
    found: dict[str, None] = {}
    for name in (names := [*names]):
        plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        plain = plain if plain[:1].isalpha() else f"column_{plain}".rstrip("_")
        unique, repeats = plain + "_" * bool(_RESERVED.fullmatch(plain)), 1
        while unique in found:
            unique = f"{plain}_{(repeats := repeats + 1)}"
        found[unique] = None
    return dict(zip(names, found, strict=True))


def _string(data: bytes) -> str:
    """Return a literal in which nothing is special: no quote, trigraph or `$`."""
    return '"' + re.sub(rb"[^\w ]", lambda found: b"\\%03o" % found[0][0], data).decode() + '"'


class _RowCode:
    def __init__(self, schema: Schema) -> None:
        self._schema, self._fields = schema, _identifiers(schema.used)
        self._constants: list[str] = []
        self._lines: list[str] = []
        self._functions: dict[str, str] = {}

    def text(self, outputs: int, macro: str) -> str:
        schema, codes = self._schema, {}
        for name, encoder in schema.encoders.items():
            positions, cell = schema.own_positions[name], f"row->{self._fields[name]}"
            if isinstance(encoder, Category):
                codes[name] = self._category(name, encoder, cell)
            elif isinstance(encoder, Date):
                own, phases = encoder.split(positions)
                self._number(encoder.moment, cell, own)
                for period, position in zip(encoder.periods, phases[::2], strict=True):
                    self._lines.append(
                        self._call("phase", cell, f"{period}.0", f"in + {position}") + ";"
                    )
            elif isinstance(encoder, Number):
                self._number(encoder, self._unless_missing(cell), positions)
        if encoding := schema.target_encoding:
            keys = self._array("long long", map("{}LL".format, encoding.keys.tolist()))
            values = self._array("float", map(float_literal, encoding.values.ravel()))
            width, offsets = encoding.values.shape[1], key_offsets(len(encoding.pairs))
            for number, (first, second) in enumerate(encoding.pairs):
                key = f"{offsets[number]}LL + {codes[first]} * {2**CODE_BITS}LL + {codes[second]}"
                found = self._call("key", key, keys, len(encoding.keys))
                self._copy(schema.learned_positions.start + number * width, values, found, width)
        self._lines.append("$_predict(in, out);")
        if schema.exposure:
            exposure = self._unless_missing(f"row->{self._fields[schema.exposure]}")
            self._lines.append(
                f"for (long i = 0; i < {outputs}; ++i) out[i] *= (float)({exposure});"
            )
        types = {"category": "const char *", "number": "double ", "date": "double "}
        fields = (
            f"  {types[schema.kinds[name]]}{field}; /* {schema.kinds[name]}: {commented(name)} */"
            for name, field in self._fields.items()
        )
        return ROW.format(
            fields="\n".join(fields),
            macro=macro,
            inputs=schema.layout.inputs,
            definitions="\n".join([*self._constants, *self._functions.values()]),
            body=textwrap.indent("\n".join(self._lines), "  "),
        )

    def _unless_missing(self, cell: str) -> str:
        for code in missing_codes(self._schema.hints.missing):
            cell = self._call("unless", cell, repr(code))
        return cell

    def _number(self, encoder: Number, cell: str, positions: list[int]) -> None:
        rank, missing, scaled = encoder.places(positions)
        value = self._call("filled", cell, repr(encoder.centre)) if max(rank, scaled) >= 0 else ""
        if missing >= 0:
            self._lines.append(f"in[{missing}] = isnan({cell}) ? 1.0f : 0.0f;")
        if scaled >= 0:
            plain = f"({value} - {encoder.centre!r}) / {encoder.spread!r}"
            self._lines.append(f"in[{scaled}] = {self._call('soft_clipped', plain, SOFT_LIMIT)};")
        if rank >= 0:
            ranks = encoder.standard_ranks
            tables = (
                self._array("double", map(repr, each.tolist())) for each in (encoder.knots, ranks)
            )
            self._lines.append(
                f"in[{rank}] = {self._call('interpolated', value, *tables, len(ranks))};"
            )

    def _category(self, name: str, encoder: Category, cell: str) -> str:
        """Return the variable that holds its code."""
        known = {
            form.encode(): code
            for form, code in spellings(self._schema, encoder).items()
            if "\0" not in form
        }
        forms = self._array("char *const", map(_string, sorted(known)))
        codes = self._array("long", (str(known[form]) for form in sorted(known)))
        (positions, table), code = self._schema.level_inputs[name], f"code{len(self._lines)}"
        self._lines.append(
            f"const long {code} = {self._call('code', cell, forms, codes, len(known))};"
        )
        if table.shape[1]:
            inputs = self._array("float", map(float_literal, table.ravel()))
            self._copy(
                positions.start, inputs, f"({code} < 0 ? {len(table) - 1} : {code})", table.shape[1]
            )
        else:
            self._lines.append(f"(void){code};")
        return code

    def _copy(self, position: int, table: str, row: str, width: int) -> None:
        self._lines.append(
            f"memcpy(in + {position}, {table} + {row} * {width}, {width} * sizeof *in);"
        )

    def _call(self, function: str, *arguments: Any) -> str:
        self._functions[function] = COLUMN_FUNCTIONS[function]
        return f"$_{function}({', '.join(map(str, arguments))})"

    def _array(self, kind: str, literals: Iterable[str]) -> str:
        name = f"$_table{len(self._constants)}"
        self._constants.append(f"static const {kind} {name}[] = {initialiser([*literals], 4)};")
        return name
