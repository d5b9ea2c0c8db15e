"""Writing and reading a ``FittedModel`` model, without its rows."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.design.design import Design
from pyfairml.design.expression import Module
from pyfairml.files.source import local_path
from pyfairml.fitted.model import FittedModel, Training
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.models.facil import kernels
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns
from pyfairml.storage import migrations
from pyfairml.storage.archive import not_a_model, open_archive, write_archive
from pyfairml.storage.records import (
    UnknownRecordError,
    from_data,
    is_function,
    parts,
    to_data,
    with_arrays,
)
from pyfairml.storage.registry import ROW_FIELDS

_PARTS = {"estimator": Estimator, "fit": Fit, "training": Training, "known": dict}


def refuse_unsaveable(trained: FittedModel) -> None:
    """Refuse a model that could not be used once it was loaded."""
    for part in parts(trained.estimator):
        if isinstance(part, kernels.Custom):
            raise InputError(
                f"The kernel {part.name!r} is a function, and a saved model holds no code. Fit "
                f"with a named kernel ({listing(kernels.KERNELS)}), or keep the model with pickle."
            )


def write_model(trained: FittedModel, path: str | os.PathLike[str], release: str) -> list[Note]:
    """Write a model, and return what the user should know of the file."""
    arrays: list[np.ndarray] = []
    document: dict[str, Any] = {
        "format": migrations.FORMAT,
        "version": migrations.VERSION,
        "pyfairml": release,
    }
    document["design"] = trained.design.to_dict()
    document |= {name: to_data(getattr(trained, name), arrays) for name in _PARTS}
    notes = _rows_held(trained) + _code_needed(trained, document["design"])
    write_archive(path, document, arrays)
    return [Note(text) for text in notes]


def _rows_held(trained: FittedModel) -> list[str]:
    held = [p for p in parts([trained.fit, trained.known]) if type(p) in ROW_FIELDS]
    count = max((len(getattr(part, ROW_FIELDS[type(part)])) for part in held), default=0)
    if not count:
        return []
    what = "predictors and sensitive attributes" if trained.fit.needs_sensitive else "predictors"
    return [
        f"The saved model holds the {what} of {count:,} of the {trained.layout.n_rows:,} training "
        "rows, which a kernel needs in order to predict. Its coefficients can also reveal those "
        "rows' responses and sensitive attributes. Guard the file as you do the data."
    ]


def _code_needed(trained: FittedModel, design: dict[str, Any]) -> list[str]:
    notes = []
    if names := [
        getattr(p, "__name__", "custom") for p in parts(trained.estimator) if is_function(p)
    ]:
        notes.append(
            f"Only the name of your function {listing(names)} was saved. The loaded model will "
            "predict and give its summary, but cannot do anything that calls the function."
        )
    try:
        Design.from_dict(design)
    except InputError:
        own = [name for name, h in trained.design.helpers.items() if not isinstance(h, Module)]
        where = f", where your {listing(own)} is defined as it is now" if own else ""
        notes.append(
            "The formula has code that is not on the list of safe transforms, so the file must be "
            f"loaded with trusted=True{where}. To avoid that, compute the term as a column first."
        )
    return notes


def read_model(
    path: str | os.PathLike[str], trusted: bool, scope: Mapping[str, Any]
) -> FittedModel:
    """Read a model. If it is ``trusted``, its formula finds the user's functions in ``scope``."""
    file = local_path(path)
    label = repr(str(file))
    with open_archive(file) as archive:
        document = archive.document()
        _check_version(document, label)
        document = with_arrays(document, archive.array)
        migrations.upgrade(document)
        try:
            found = {name: from_data(document[name]) for name in _PARTS}
        except UnknownRecordError as error:
            raise _too_new(label, document, f"it holds {error}") from None
        for name, kind in _PARTS.items():
            if not isinstance(found[name], kind):
                raise TypeError(f"its {name} is of the wrong type")
        trained = FittedModel(design=Design.from_dict(document["design"], trusted, scope), **found)
        _check_whole(trained)
    return trained


def _check_version(document: Any, label: str) -> None:
    if not isinstance(document, dict) or document.get("format") != migrations.FORMAT:
        raise not_a_model(label)
    version, latest = document["version"], migrations.VERSION
    if version > latest:
        raise _too_new(label, document, f"its format is {version}, and this release has {latest}")


def _too_new(label: str, document: dict[str, Any], cause: str) -> InputError:
    return InputError(
        f"{label} comes from a newer pyfairml ({str(document.get('pyfairml'))[:40]}): "
        f"{cause[:200]}. Upgrade pyfairml to load it."
    )


def _check_whole(trained: FittedModel) -> None:
    """Check that the design and the fit belong together, by predicting for a row of zeros."""
    design, layout = trained.design, trained.layout
    if (design.sensitive_names, design.predictor_names) != (layout.sensitive, layout.predictors):
        raise ValueError("its design and its fit have different columns")
    row = Block(
        np.zeros((1, 0)), Columns.of(np.zeros((1, len(layout.names)))), layout.q, np.ones(1)
    )
    with np.errstate(all="ignore"):
        shape = trained.fit.link(row).shape
    if shape not in ((1, 1), (1, len(layout.response))):
        raise ValueError("its coefficients do not match its response")
