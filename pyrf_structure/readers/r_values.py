"""R's saved objects, parsed by rdata and converted only as far as they are looked at.

rdata's own conversion fails on the calls, formulas and functions that ordinary models hold.
"""

import sys
import warnings
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DEEPEST_NESTING = 100_000  # rdata recurses once for each term of a formula
# The functions inside caret's and parsnip's models lead to these, each stored like a known kind.
_STORED_LIKE = {
    24: 9,  # a raw vector, like a string
    248: 249,  # a package, like a namespace
    250: 253,  # the base namespace, like the global environment
    252: 253,  # an unbound value, likewise
}


@dataclass(frozen=True, eq=False)
class RValue:
    """One R object. What is absent is NULL, which is falsy, as ``x$absent$deeper`` is in R."""

    _parsed: Any = None
    _encoding: str = "utf-8"

    def __bool__(self) -> bool:
        return self._parsed is not None and self._parsed.value is not None

    def __getitem__(self, name: str) -> "RValue":
        return self.fields.get(name, RValue())

    @property
    def kind(self) -> str:
        return self._parsed.info.type.name if self else "NIL"

    @cached_property
    def fields(self) -> dict[str, "RValue"]:
        """The elements of a named list, or of a pairlist."""
        if self.kind == "VEC":
            return dict(zip(self.attribute("names").texts(), self.items(), strict=False))
        found, cell = {}, self
        while cell.kind == "LIST":
            head, rest = map(self._wrap, cell._parsed.value)
            found[self._decode(self._wrap(cell._parsed.tag)._parsed.value)] = head
            cell = rest
        return found

    @property
    def classes(self) -> list[str]:
        return self.attribute("class").texts()

    def attribute(self, name: str) -> "RValue":
        return self._wrap(self._parsed.attributes)[name] if self else RValue()

    def items(self) -> list["RValue"]:
        return list(map(self._wrap, self._parsed.value)) if self.kind == "VEC" else []

    def texts(self) -> list[str]:
        return list(map(self._decode, self._parsed.value)) if self.kind == "STR" else []

    def text(self) -> str | None:
        return next(iter(self.texts()), None)

    def named_texts(self) -> dict[str, str]:
        return dict(zip(self.attribute("names").texts(), self.texts(), strict=False))

    def dimension_names(self, axis: int) -> list[str]:
        axes = self.attribute("dimnames").items()
        return axes[axis].texts() if axes else []

    def numbers(self) -> NDArray[Any]:
        """A float array in R's shape; empty for anything but numbers."""
        if self.kind not in ("INT", "REAL", "LGL"):
            return np.empty(0)
        values = np.ma.filled(self._parsed.value.astype(np.float64), np.nan)
        shape = self.attribute("dim").numbers().astype(np.intp)
        return values.reshape(shape, order="F") if len(shape) else values

    def _wrap(self, parsed: Any) -> "RValue":
        while parsed is not None and parsed.referenced_object is not None:
            parsed = parsed.referenced_object
        return RValue(parsed, self._encoding)

    def _decode(self, parsed: Any) -> str:
        from rdata.conversion import convert_char

        text = convert_char(parsed, default_encoding=self._encoding)
        return "NA" if text is None else str(text)


@cache
def _parser() -> Any:
    """rdata's parser, taught to step over the kinds of object that it stops at."""
    from rdata.parser import _parser

    read_flags = _parser.parse_r_object_info
    _parser.parse_r_object_info = lambda flags: read_flags(
        flags & ~0xFF | _STORED_LIKE.get(flags & 0xFF, flags & 0xFF)
    )
    return _parser


def parse(data: bytes) -> RValue:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _DEEPEST_NESTING))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the file's extension, which it is not given
            parsed = _parser().parse_data(data)
    finally:
        sys.setrecursionlimit(limit)
    encoding = parsed.extra.encoding
    return RValue(parsed.object, "utf-8" if encoding in (None, "ANSI_X3.4-1968") else encoding)
