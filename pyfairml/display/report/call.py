"""The call and the versions that reproduce a report."""

import inspect
import os
import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from pyfairml.design.formula import quote
from pyfairml.design.request import array_label
from pyfairml.design.table import is_path
from pyfairml.display.report.content import Part, code, facts, heading, paragraph
from pyfairml.fairness.custom import name_of
from pyfairml.fitted.model import FittedModel

_LIBRARIES = ("numpy", "scipy", "pandas", "formulaic", "glmstar", "daqp", "matplotlib")


def _python(value: Any, stand_in: str) -> str:
    """A value as Python. A function is its name, and a column of values is ``stand_in``."""
    if isinstance(value, Mapping):
        pairs = (f"{_python(k, stand_in)}: {_python(v, stand_in)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and np.isinf(value):
        return f"float('{value}')"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if callable(value):
        return name_of(value)
    is_setting = stand_in == "bins" or not stand_in
    if is_setting or (stand_in == "by" and isinstance(value, list | tuple) and len(value) < 20):
        return f"[{', '.join(_python(entry, stand_in) for entry in value)}]"
    return f"{stand_in}_values"


def _fitting_call(model: FittedModel) -> list[str]:
    """The lines that fit the model to a table named ``train``."""
    design = model.design

    def factor(label: str) -> str:
        is_column = design.factors[label].column == label
        return quote(label) if is_column else label

    sensitive = [
        ":".join(map(factor, term.factors)) if len(term.factors) > 1 else term.label
        for term in design.sensitive
    ]
    function = getattr(sys.modules["pyfairml"], model.estimator.name, None)
    known = inspect.signature(function).parameters if function else {}
    own = model.estimator.arguments().items()
    keywords = {n: v for n, v in own if v != getattr(known.get(n), "default", None)}
    keywords = {"sensitive": sensitive, **keywords}
    written = {name: _python(value, "") for name, value in keywords.items()}
    for role, label in design.roles.items():
        written[role] = f"{role}_values" if label == array_label(role) else repr(label)
    if design.weight_type != "sampling":
        written["weight_type"] = repr(design.weight_type)
    arguments = [repr(design.formula), "train", *(f"{k}={v}" for k, v in written.items())]
    lines = [f"res = pf.{model.estimator.name}(", *(f"    {a}," for a in arguments), ")"]
    if drawn := getattr(model.figures.get("uncertainty"), "resampling", None):
        groups = ", groups=groups_values" * drawn.own_groups
        lines.append(f"res = res.bootstrap({drawn.n}, {drawn.seed}{groups})")
    return lines


def reproduction(
    model: FittedModel, path: Path, data: Any, options: Mapping[str, Any]
) -> Iterator[Part]:
    """The last section. Of a file, only the name is given: its folder may be private."""
    arguments = [repr(path.name)]
    if data is not None:
        arguments.append(repr(Path(os.fspath(data)).name) if is_path(data) else "data")
    arguments += [f"{name}={_python(value, name)}" for name, value in options.items()]
    lines = [*_fitting_call(model), f"res.report({', '.join(arguments)})"]
    given = ", and the rows given as data" * ("data" in arguments)
    text = f"With the training table as train{given}, this gives the model and this report."
    if any("_values" in line for line in lines):
        text += " A name that ends in _values stands for values that were given directly."
    if model.sample is None:
        text += " The model was loaded from a file, and may come from other versions."
    yield paragraph(text)
    yield code(["import pyfairml as pf", "", *lines])
    versions = [("pyfairml", sys.modules["pyfairml"].__version__)]
    versions.append(("Python", f"{platform.python_version()} on {platform.system()}"))
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions.append((name, metadata.version(name)))
    yield heading("Versions that wrote this report")
    yield facts(versions)
