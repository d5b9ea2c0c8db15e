"""A ``Design`` as JSON data, in a schema that does not depend on its classes.

Among levels and the states of transforms, text, whole numbers, finite floats, booleans, None and
lists stand for themselves. Anything else is an object with one key, which names its type.
"""

import ast
import datetime as dt
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError
from pyfairml.core.memory import require_memory
from pyfairml.design.design import Coded, Design, Factor, Module, variables_of
from pyfairml.design.variable import ColumnType
from pyfairml.responses import Binary, Classes, Count, Numeric, Support, Survival
from pyfairml.rows.terms import Coding, Product
from pyfairml.storage.grammar import check_trusted

Data = dict[str, Any]

_NAME_BYTES = 1000.0  # a generous cost for one column: its name, and its place in each block

# Each type of response, with its own fields. A subclass comes before its base.
_RESPONSES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "count": (Count, ("support",)),
    "numeric": (Numeric, ("support",)),
    "binary": (Binary, ("grouped",)),
    "classes": (Classes, ()),
    "survival": (Survival, ("censored", "has_start", "has_persons", "strata")),
}

# A subclass comes before its base: a datetime is also a date.
_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "tuple": (tuple, list, tuple),
    "dict": (dict, lambda x: [list(item) for item in x.items()], dict),
    "array": (np.ndarray, np.ndarray.tolist, lambda x: np.array(x, dtype=np.float64)),
    "timestamp": (dt.datetime, lambda x: x.isoformat(), pd.Timestamp),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "duration": (dt.timedelta, lambda x: pd.Timedelta(x).isoformat(), pd.Timedelta),
    "interval": (pd.Interval, lambda x: [x.left, x.right, x.closed], lambda x: pd.Interval(*x)),
    "period": (pd.Period, lambda x: [str(x), x.freqstr], lambda x: pd.Period(*x)),
    "decimal": (Decimal, str, Decimal),
    "support": (Support, lambda x: [x.low, x.high, x.is_open], lambda x: Support(*x)),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def design_to_data(design: Design) -> Data:
    """The design as JSON data. Of the caller's own functions, only the names are kept."""
    response = design.response
    tag, own = next((t, own) for t, (kind, own) in _RESPONSES.items() if isinstance(response, kind))
    fields = {name: _plain(getattr(response, name)) for name in ("label", "names", "classes", *own)}
    return {
        "formula": design.formula,
        "response": {"type": tag, **fields},
        "response_parts": [
            {"part": part, **_factor_data(factor, False)}
            for part, factor in design.response_factors.items()
        ],
        "factors": [_factor_data(f, label in design.slots) for label, f in design.factors.items()],
        "sensitive": list(map(_term_data, design.coded_sensitive)),
        "predictors": list(map(_term_data, design.coded_predictors)),
        "strata": list(design.strata),
        "combinations": [
            {"factors": list(labels), "codes": codes.tolist()}
            for labels, codes in design.combinations.items()
        ],
        "columns": [
            {"name": name, "kind": t.kind, "categories": _plain(t.categories), "ordered": t.ordered}
            for name, t in design.types.items()
        ],
        "roles": design.roles,
        "weight_type": design.weight_type,
        "helpers": {
            n: h.name if isinstance(h, Module) else None for n, h in design.helpers.items()
        },
        "reading": dict(design.reading),
    }


def _factor_data(factor: Factor, is_grouping: bool) -> Data:
    """A number's values are kept only where encoding needs them."""
    return {
        "label": factor.label,
        "columns": list(factor.variables),
        "code": factor.code,
        "states": _plain(factor.states),
        "levels": _plain(factor.levels),
        "width": factor.width,
        "values": _plain(factor.values if is_grouping else ()),
    }


def _term_data(term: Coded) -> Data:
    def coding(c: Coding) -> Data:
        own = {"factor": c.factor, "names": list(c.names), "indicators": c.indicators}
        return own | {"omitted": c.omitted, "contrasts": _plain(c.contrasts)}

    labels, products = term
    return {"factors": list(labels), "products": [list(map(coding, p.codings)) for p in products]}


def design_from_data(
    data: Data, trusted: bool = False, scope: Mapping[str, Any] | None = None
) -> Design:
    """Restore a design. Unless it is ``trusted``, its terms may use only listed transforms.

    A trusted design finds the caller's own functions, which were not saved, in ``scope``.
    """
    try:
        design = _design(data, (scope or {}) if trusted else {})
        factors = [*design.response_factors.values(), *design.factors.values()]
        numeric = {name for name, t in design.types.items() if t.kind in ("number", "boolean")}
        for factor in () if trusted else factors:
            check_trusted(factor, numeric)
        _check_whole(design, factors)
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, SyntaxError, TypeError,
            ValueError) as error:  # fmt: skip
        raise InputError(
            f"The saved design is damaged ({type(error).__name__}: {error}). Save the model again."
        ) from None
    return design


def _design(data: Data, scope: Mapping[str, Any]) -> Design:
    kind, own = _RESPONSES[data["response"]["type"]]
    fields = {name: _value(data["response"][name]) for name in ("label", "names", "classes", *own)}
    helpers = {
        n: Module(module) if module else scope.get(n) for n, module in data["helpers"].items()
    }
    types = {
        c["name"]: ColumnType(c["kind"], _value(c["categories"]), c["ordered"])
        for c in data["columns"]
    }

    def factor(own: Data) -> Factor:
        code, columns = own["code"], tuple(own["columns"])
        used = {n: h for n, h in helpers.items() if re.search(rf"(?<![\w.]){re.escape(n)}\b", code)}
        learnt = {name: _value(own[name]) for name in ("states", "levels", "width", "values")}
        made = Factor(own["label"], columns, code, used, **learnt)
        return made if made.column else replace(made, types=types)

    return Design(
        formula=data["formula"],
        response=kind(**fields),
        response_factors={part["part"]: factor(part) for part in data["response_parts"]},
        factors={own["label"]: factor(own) for own in data["factors"]},
        coded_sensitive=tuple(map(_term, data["sensitive"])),
        coded_predictors=tuple(map(_term, data["predictors"])),
        types=types,
        **data["roles"],
        weight_type=data["weight_type"],
        strata=tuple(data["strata"]),
        combinations={
            tuple(c["factors"]): np.array(c["codes"], dtype=np.intp) for c in data["combinations"]
        },
        reading=dict(data["reading"]),
    )


def _term(data: Data) -> Coded:
    def coding(c: Data) -> Coding:
        contrasts = _value(c["contrasts"])
        return Coding(c["factor"], tuple(c["names"]), c["indicators"], c["omitted"], contrasts)

    return tuple(data["factors"]), tuple(Product(tuple(map(coding, p))) for p in data["products"])


def _check_whole(design: Design, factors: list[Factor]) -> None:
    """Check that the parts of a restored design agree, before anything is built from them."""
    if not set(variables_of(factors)) <= set(design.types):
        raise ValueError("a column has no type")
    products = [part for term in design.terms for part in term.products]
    parts = [f.variables for f in factors] + [part.codings for part in products]
    if not design.sensitive or not all(parts):
        raise ValueError("a term is empty")
    width = sum(part.width for part in products)
    require_memory(_NAME_BYTES * width, "The saved design", "Check that the file is sound.")
    for coding in (coding for part in products for coding in part.codings):
        factor = design.factors[coding.factor]
        size = factor.width if factor.levels is None else len(factor.levels)
        if coding.contrasts is not None:
            agrees = coding.contrasts.shape == (size, len(coding.names))
        else:
            agrees = len(coding.names) == size - (coding.omitted is not None)
        agrees &= (factor.levels is not None) == (coding.indicators or coding.contrasts is not None)
        if not agrees or not 0 <= (coding.omitted or 0) < size:
            raise ValueError(f"the columns of {coding.factor!r} do not match its levels")
    for labels in {*design.combinations, design.strata} - {()}:
        size = math.prod(len(design.factors[label].groups) for label in labels)
        codes = design.combinations[labels]
        if not (0 <= codes[0] <= codes[-1] < size and (np.diff(codes) > 0).all()):
            raise ValueError("its combinations do not match their levels")


def design_from_format_1(data: Data) -> Data:
    """The design of a file of format 1, in today's schema.

    It did not record which combinations of levels occurred, so it goes on scoring them all.
    """

    def items(tagged: Data) -> list[Any]:
        (found,) = tagged.values()
        return list(found)

    def factor(tagged: Data) -> Data:
        own = tagged["factor"]
        expression = own["expression"]["expression"]
        is_test = own["levels"] is None and _is_comparison(expression["code"])
        return {
            "label": expression["label"],
            "columns": items(expression["variables"]),
            "code": expression["code"],
            "states": own["state"],
            "levels": own["levels"],
            "width": own["width"],
            "values": {"tuple": [False, True] * is_test},
        }

    def term(tagged: Data) -> Data:
        products = (items(part["product"]["codings"]) for part in items(tagged["term"]["products"]))
        return {
            "factors": items(tagged["term"]["factors"]),
            "products": [
                [c["coding"] | {"names": items(c["coding"]["names"])} for c in codings]
                for codings in products
            ],
        }

    old = data["response"]["response"]
    kind, parts = old["kind"], list(map(factor, items(old["factors"])))
    classes = parts[0]["levels"] or {"tuple": []}
    names = list(map(str, _value(classes))) if kind == "classes" else [p["label"] for p in parts]
    keys = [f"value {k}" for k in range(1, len(parts) + 1)] if len(parts) > 1 else ["value"]
    keys = ["time", "event"] if kind == "survival" else keys
    return {
        "formula": data["formula"],
        "response": {
            "type": kind,
            "label": old["label"],
            "names": {"tuple": names},
            "classes": classes,
            "support": _plain(Support(0.0 if kind == "count" else -np.inf)),
            "grouped": False,
            "censored": old["censored"],
            "has_start": False,
            "has_persons": False,
            "strata": {"tuple": []},
        },
        "response_parts": [{"part": key, **part} for key, part in zip(keys, parts, strict=True)],
        "factors": [factor(tagged) for _, tagged in items(data["factors"])],
        "sensitive": list(map(term, items(data["sensitive"]))),
        "predictors": list(map(term, items(data["predictors"]))),
        "strata": [],
        "combinations": [],
        "columns": [{"name": name, **tagged["type"]} for name, tagged in items(data["types"])],
        "roles": {r: data[r] for r in ("weights", "offset", "exposure", "groups") if data[r]},
        "weight_type": data["weight_type"],
        "helpers": {name: h and h["module"]["name"] for name, h in items(data["helpers"])},
        "reading": {},
    }


def _is_comparison(code: str) -> bool:
    """Whether code is a comparison, or several joined by ``&`` or ``|``, perhaps inside ``I()``."""
    if not code:
        return False
    node = ast.parse(code, mode="eval").body
    if isinstance(node, ast.Call) and code.startswith("I(") and node.args:
        node = node.args[0]
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
        node = node.left
    return isinstance(node, ast.Compare)


def _plain(value: Any) -> Any:
    """A level or a state as JSON data."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, Enum):
        return str(value)  # levels are also matched by their spelling
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list):
        return [_plain(item) for item in value]
    for tag, (kind, write, _) in _TYPES.items():
        if isinstance(value, kind):
            return {tag: _plain(write(value))}
    raise InputError(
        f"The model cannot be saved, because a level or a transform holds {value!r}, of type "
        f"{type(value).__name__}. Convert that column to text or numbers, and fit again."
    )


def _value(data: Any) -> Any:
    """The value that ``_plain`` wrote."""
    if isinstance(data, list):
        return [_value(item) for item in data]
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    return _TYPES[tag][2](_value(content))
