"""Writing and reading a fitted model, without its rows."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.design.design import Design, Module
from pyfairml.files.source import local_path
from pyfairml.fitted.model import FittedModel
from pyfairml.rows.block import Block, Columns
from pyfairml.storage import format_1
from pyfairml.storage.archive import Archive, not_a_model, open_archive, write_archive
from pyfairml.storage.design import design_from_data, design_to_data
from pyfairml.storage.schema import (
    FORMAT,
    VERSION,
    Document,
    MakeEstimator,
    from_document,
    to_document,
)
from pyfairml.storage.values import Writer, read_values


def write_model(model: FittedModel, path: str | os.PathLike[str], release: str) -> list[Note]:
    """Write a model, and return what the user should know of the file."""
    writer, design = Writer(), design_to_data(model.design)
    document = {"format": FORMAT, "version": VERSION, "pyfairml": release, "design": design}
    write_archive(path, document | writer(to_document(model)), writer.arrays)
    notes = model.estimator.disclosures(model.fit, model.layout.n_rows)
    if writer.functions:
        text = (
            f"Only the name of your function {listing(writer.functions)} was saved. The loaded "
            "model will predict and give its summary, but cannot do anything that calls it."
        )
        notes.append(Note(text))
    return notes + _trust_notes(model.design, design)


def _trust_notes(design: Design, data: Document) -> list[Note]:
    try:
        design_from_data(data)
    except InputError:
        own = [name for name, helper in design.helpers.items() if not isinstance(helper, Module)]
        where = f", where your {listing(own)} is defined as it is now" if own else ""
        text = (
            "The formula has code that is not on the list of safe transforms, so the file must be "
            f"loaded with trusted=True{where}. To avoid that, compute the term as a column first."
        )
        return [Note(text)]
    return []


def read_model(
    path: str | os.PathLike[str], make: MakeEstimator, trusted: bool, scope: Mapping[str, Any]
) -> FittedModel:
    """Read a model. If it is ``trusted``, its formula finds the user's functions in ``scope``."""
    file = local_path(path)
    with open_archive(file) as archive:
        document = _latest(archive, repr(str(file)))
        design = design_from_data(document["design"], trusted, scope)
        model = from_document(document, design, make)
        _check_whole(model)
    return model


def _latest(archive: Archive, label: str) -> Document:
    """An archive's document in today's format, with its arrays in place."""
    data = archive.document()
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise not_a_model(label)
    if data["version"] > VERSION:
        raise InputError(
            f"{label} comes from a newer pyfairml ({str(data.get('pyfairml'))[:40]}): its format "
            f"is {data['version']}, and this release has {VERSION}. Upgrade pyfairml to load it."
        )
    if data["version"] == 1:
        return format_1.upgrade(data, archive.array)
    design = data.pop("design")
    return {**read_values(data, archive.array), "design": design}


def _check_whole(model: FittedModel) -> None:
    """Check that the design and the fit belong together, by predicting for a row of zeros."""
    layout = model.layout
    zeros = Columns.of(np.zeros((1, len(layout.names))))
    with np.errstate(all="ignore"):
        shape = model.fit.link(Block(np.zeros((1, 0)), zeros, layout.q, np.ones(1))).shape
    if shape != (1, len(layout.response.outputs)):
        raise ValueError("its coefficients do not match its response")
