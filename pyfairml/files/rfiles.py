"""A data frame in one of R's ``.rda`` and ``.rds`` files, parsed by rdata.

Columns are converted one by one, with only the attributes that matter to a table, because a
workspace also holds functions and fitted models that rdata cannot follow.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.files.labelled import categories, times
from pyfairml.files.layout import row_index
from pyfairml.files.options import Options, choose_table, spell
from pyfairml.files.source import Source, reading, require_room
from pyfairml.files.values import TEXT

#: rdata makes Python objects of every string, and copies each vector.
_GROWTH = 8


def read_r(source: Source, options: Options, notes: list[Note]) -> pd.DataFrame:
    """Read the file's only data frame, or the one that ``sheet`` names."""
    from rdata import parser

    require_room(source.path, _GROWTH * len(source.content))
    compact = {b"compact_intseq": _integer_range, b"deferred_string": _numbers_as_text}
    with reading(source.path, "a file of R"):
        parsed = parser.parse_data(
            source.content,
            extension=f".{source.kind}",
            altrep_constructor_dict={**parser.DEFAULT_ALTREP_MAP, **compact},
        )
        file, top = _File(parsed, source.label, options, notes), parsed.object
        objects = dict(file.pairs(top)) if source.kind == "rda" else {source.path.stem: top}
        if source.kind == "rds" and top.info.type.name == "VEC" and not file.is_frame(top):
            objects = dict(file.members(top))
        if not (tables := [name for name, item in objects.items() if file.is_frame(item)]):
            raise InputError(f"{source.label} holds no data frame. In R, save as.data.frame(x).")
        wanted = None if len(tables) == 1 and file.is_frame(top) else options.sheet
        table = objects[choose_table(source.label, tables, wanted)]
        columns = [
            found for name, item in file.members(table) for found in file.columns(name, item)
        ]
        frame = pd.concat(columns, axis=1)
        names = file.attribute(table, "row.names")
        if len(names) == len(frame) and not np.ma.is_masked(names):  # NA marks the default ones
            frame.index = row_index(pd.Series(names).astype(str).astype(TEXT))
    return frame


def _integer_range(state: Any) -> tuple[Any, Any]:
    """``n:1``, which rdata cuts short."""
    from rdata.parser import DEFAULT_ALTREP_MAP

    info, _ = DEFAULT_ALTREP_MAP[b"compact_intseq"](state)
    count, start, step = map(int, state.value)
    return info, start + step * np.arange(count)


def _numbers_as_text(state: Any) -> tuple[Any, Any]:
    """``as.character(x)``, in which rdata spells NA as a word, and keeps over R's 15 digits."""
    from rdata.parser import DEFAULT_ALTREP_MAP

    vector, digits = state.value
    numbers = [float(f"{number:.15g}") for number in _floats(vector.value)]
    info, texts = DEFAULT_ALTREP_MAP[b"deferred_string"](
        replace(state, value=(replace(vector, value=numbers), digits))
    )
    return info, [replace(text, value=None) if text.value == b"nan" else text for text in texts]


def _floats(values: Any) -> Any:
    """With a quiet NaN for R's NA, which is a signalling one on which numpy warns."""
    floats = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
    return np.where(np.isnan(floats), np.nan, floats)


@dataclass(frozen=True)
class _File:
    parsed: Any
    place: str
    options: Options
    notes: list[Note]

    def convert(self, item: Any) -> Any:
        """A vector, a list or a symbol, without its attributes."""
        from rdata.conversion import convert

        encoding = self.options.encoding or self.parsed.extra.encoding or "utf-8"
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Exception while decoding")
            try:
                bare = replace(self.parsed, object=replace(item, attributes=None))
                return convert(bare, default_encoding=encoding)
            except UserWarning:
                said = f"{self.place} has text that is not {encoding}"
                raise InputError(f"{said}. Pass its {spell('encoding')}.") from None

    def pairs(self, pairs: Any) -> Iterator[tuple[str, Any]]:
        """The names and objects of one of R's linked lists."""
        while pairs is not None and pairs.info.type.name == "LIST":
            yield str(self.convert(pairs.tag)), pairs.value[0]
            pairs = pairs.value[1]

    def attribute(self, item: Any, name: str) -> Any:
        found = dict(self.pairs(item.attributes)).get(name)
        return () if found is None else self.convert(found)

    def is_frame(self, item: Any) -> bool:
        return "data.frame" in list(self.attribute(item, "class"))

    def members(self, item: Any) -> Iterator[tuple[str, Any]]:
        names = list(self.attribute(item, "names")) or range(1, len(item.value) + 1)
        return zip(map(str, names), item.value, strict=True)

    def columns(self, name: str, item: Any) -> Iterator[pd.Series]:
        """A vector as one column; a matrix, as from ``scale`` or ``Surv``, as several."""
        if self.is_frame(item):
            for inner, member in self.members(item):
                yield from self.columns(f"{name}.{inner}", member)
        elif item.info.type.name not in ("LGL", "INT", "REAL", "STR"):
            if self.options.uses(name):
                said = f"Column {name!r} of {self.place} was left out"
                self.notes.append(Note(f"{said}, since it holds a list or the like, not values."))
        elif len(shape := self.attribute(item, "dim")) == 2 and shape[1] > 1:
            inner = (self.attribute(item, "dimnames") or [None, None])[1]
            for at, part in enumerate(np.split(self.convert(item), shape[1])):
                yield self._vector(f"{name}.{at + 1 if inner is None else inner[at]}", part, item)
        else:
            yield self._vector(name, self.convert(item), item)

    def _vector(self, name: str, values: Any, item: Any) -> pd.Series:
        classes = list(self.attribute(item, "class"))
        if "factor" in classes:
            # addNA() makes a level of NA, and R's models then keep those rows.
            levels = ["<NA>" if v is None else str(v) for v in self.attribute(item, "levels")]
            kind = pd.CategoricalDtype(levels, "ordered" in classes)
            values = pd.Categorical.from_codes(np.ma.filled(values, 0) - 1, dtype=kind)
        elif "Date" in classes or "POSIXct" in classes:
            values = times(_floats(values), 86400 if "Date" in classes else 1, "1970")
        elif "integer64" in classes:  # data.table keeps long integers in the bytes of doubles
            whole = np.asarray(values, np.float64).view(np.int64)
            values = pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
        elif values.dtype.kind == "f" and item.info.type.name == "REAL":
            values = _floats(values)
        else:
            values = pd.array(values.tolist(), _DTYPES[item.info.type.name])
        column = pd.Series(values, name=name)
        if not any("labelled" in kind for kind in classes):
            return column
        # haven keeps SPSS's declared missing codes beside the values.
        column = column.mask(column.isin(list(self.attribute(item, "na_values"))))
        if len(ends := self.attribute(item, "na_range")):
            column = column.mask(column.between(*ends).fillna(False))
        codes = dict(self.pairs(item.attributes)).get("labels")
        names = self.attribute(codes, "names") if codes else ()
        labels = zip(self.attribute(item, "labels"), map(str, names), strict=False)
        return categories(column, dict(labels), self.options, self.notes)


_DTYPES = {"LGL": "boolean", "INT": "Int32", "STR": "string"}
