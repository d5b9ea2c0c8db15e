"""The call and the versions that reproduce a report."""

import inspect
import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from pyfairml.design.request import ROLES, array_label
from pyfairml.design.table import is_path
from pyfairml.display.report.content import Code, Facts, Heading, Items, Part, Text
from pyfairml.fairness.custom import name_of
from pyfairml.families.base import Family
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.uncertainty import Uncertainty
from pyfairml.models.facil.kernels import KERNELS, Custom, Kernel

_LIBRARIES = ("numpy", "scipy", "pandas", "formulaic", "glmstar", "daqp", "matplotlib")


def _python(value: Any, stand_in: str) -> str:
    """A value as Python. A function is its name, and a column of values is ``stand_in``."""
    if isinstance(value, Custom):
        return name_of(value.function)
    if isinstance(value, Kernel):
        return repr(next(name for name, kernel in KERNELS.items() if kernel == value))
    if isinstance(value, Family):
        return repr(value.name)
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


def _settings(model: FittedModel) -> dict[str, Any]:
    """The keywords of the fitting function that differ from their defaults."""
    function = getattr(sys.modules["pyfairml"], model.estimator.name, None)
    known = inspect.signature(function).parameters if function else {}
    defaults = {name: parameter.default for name, parameter in known.items()}
    return {n: v for n, v in model.estimator.arguments().items() if v != defaults.get(n)}


def _sensitive(model: FittedModel) -> list[str]:
    design = model.design

    def factor(label: str) -> str:
        is_column = design.factors[label].expression.column is not None
        return f"`{label}`" if is_column and not label.isidentifier() else label

    return [
        ":".join(map(factor, term.factors)) if len(term.factors) > 1 else term.label
        for term in design.sensitive
    ]


def fitting_call(model: FittedModel) -> list[str]:
    """The lines that fit the model to a table named ``train``."""
    design = model.design
    keywords = {"sensitive": _sensitive(model), **_settings(model)}
    written = {name: _python(value, "") for name, value in keywords.items()}
    for role in ROLES:
        if (label := getattr(design, role)) is not None:
            written[role] = f"{role}_values" if label == array_label(role) else repr(label)
    if design.weight_type != "sampling":
        written["weight_type"] = repr(design.weight_type)
    arguments = [repr(design.formula), "train", *(f"{k}={v}" for k, v in written.items())]
    lines = [f"res = pf.{model.estimator.name}(", *(f"    {a}," for a in arguments), ")"]
    found = model.figures.get("uncertainty")
    if found is not None and found.method == "bootstrap":
        lines.append(f"res = res.bootstrap({_resampling(found, design.groups is not None)})")
    return lines


def _resampling(found: Uncertainty, fitted_with_groups: bool) -> str:
    """The arguments of a bootstrap, which only its description and its notes remember."""
    assert found.raw_draws is not None
    notes = " ".join(note.text for note in found.notes)
    # A replicate that failed leaves no draw, and yet must be asked for again.
    asked = re.search(r"of ([\d,]+) bootstrap replicates failed", notes)
    n = int(asked[1].replace(",", "")) if asked else len(found.raw_draws)
    seed = re.search(r"seed (\d+)", found.description)
    own_groups = "clusters" in found.description and not fitted_with_groups
    return f"{n}, {seed[1] if seed else 0}" + ", groups=groups_values" * own_groups


def reproduction(
    model: FittedModel, path: Path, data: Any, options: Mapping[str, Any], loaded: bool
) -> Iterator[Part]:
    """The last section. Of a file, only the name is given: its folder may be private."""
    arguments = [repr(path.name)]
    if data is not None:
        arguments.append(repr(Path(os.fspath(data)).name) if is_path(data) else "data")
    arguments += [f"{name}={_python(value, name)}" for name, value in options.items()]
    lines = [*fitting_call(model), f"res.report({', '.join(arguments)})"]
    text = "With the training table as train" + ", and the rows given as data" * (
        "data" in arguments
    )
    yield Text(f"{text}, this gives the model and this report.")
    yield Code(["import pyfairml as pf", "", *lines])
    notes = []
    if any("_values" in line for line in lines):
        notes.append("A name that ends in _values stands for values that were given directly.")
    if loaded:
        notes.append("The model was loaded from a file, and may come from other versions.")
    if notes:
        yield Items(notes, small=True)
    versions = [("pyfairml", sys.modules["pyfairml"].__version__)]
    versions.append(("Python", f"{platform.python_version()} on {platform.system()}"))
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions.append((name, metadata.version(name)))
    yield Heading("Versions that wrote this report")
    yield Facts(versions)
