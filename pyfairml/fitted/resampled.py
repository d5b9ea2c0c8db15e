"""The arguments of ``bootstrap``, checked and tied to the training rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_count, check_jobs
from pyfairml.core.errors import InputError, announce
from pyfairml.core.types import Indices
from pyfairml.design.complete import missing_cells
from pyfairml.design.sample import Sample, encode
from pyfairml.design.source import Source, open_source
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.bootstrap import bootstrap
from pyfairml.inference.resample import with_clusters
from pyfairml.inference.unfairness import unfairness_error

_LEAST_REPLICATES = 10


def bootstrapped(
    trained: FittedModel, n: int, random_state: Any, n_jobs: int | None, groups: Any, data: Any
) -> FittedModel:
    """The same model, with the bootstrap as its uncertainty."""
    n, seed = check_count("n", n, _LEAST_REPLICATES), _seed(random_state)
    check_jobs(n_jobs)
    if data is None:
        sample = trained.require_sample("bootstrap", "Pass the same table as data=.")
    else:
        sample = _training_rows(trained, data, groups)
    rows = with_clusters(sample.rows, None if groups is None else _clusters(sample, groups, data))
    found = bootstrap(trained.estimator, trained.fit, rows, n, seed, n_jobs)
    announce(found.notes)
    known = {name: value for name, value in trained.known.items() if name != "margins"}
    if groups is not None:
        known["unfairness_error"] = unfairness_error(trained.estimator, trained.fit, rows)
    return replace(trained, sample=trained.sample or sample, known={**known, "uncertainty": found})


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return check_count("random_state", random_state, 0)


def _training_rows(trained: FittedModel, data: Any, groups: Any) -> Sample:
    """Encode ``data``, which must be the rows that the model was fitted to."""
    sample, layout = encode(trained.design, data, response=True, sensitive=True), trained.layout
    if sample.rows.layout.n_rows != layout.n_rows:
        fault = f"it has {sample.rows.layout.n_rows:,} usable rows, not {layout.n_rows:,}"
    elif not trained.fits_as_in_training(sample.rows):
        fault = "its values or weights give another deviance"
    elif layout.has_groups and not sample.rows.layout.has_groups and groups is None:
        raise InputError("The model was fitted with clusters, which data lacks. Pass groups=.")
    else:
        return sample
    raise InputError(
        f"data is not the table that the model was fitted to: {fault}. The bootstrap resamples "
        "the training rows; for other rows, fit the model to them first."
    )


def _clusters(sample: Sample, groups: Any, data: Any) -> Indices:
    """A code for the cluster of each row that was fitted."""
    if not isinstance(groups, str):
        fitted_only = not isinstance(groups, pd.Series) and np.shape(groups) == sample.index.shape
        by_label = isinstance(groups, pd.Series) and not groups.index.equals(sample.input_index)
        index, kept = sample.input_index, sample.complete
        if fitted_only or by_label:
            index, kept = sample.index, np.ones(len(sample.index), dtype=bool)
        column = Source((), {}.get, index, labelled=True).align("groups", groups)
    elif data is not None:
        source, kept = open_source(data), sample.complete
        if groups not in source:
            raise source.unknown(groups, "groups")
        column = source.read(groups)
    elif groups in (source := open_source(sample.table())):
        column, kept = source.read(groups), np.ones(len(sample.index), dtype=bool)
    else:
        raise InputError(
            f"The model keeps only the columns that it uses, and {groups!r} is not one. Pass the "
            f"column itself, as groups=data[{groups!r}], or pass the table too, as data=."
        )
    if absent := int(missing_cells(column)[kept].sum()):
        raise InputError(
            f"groups is missing for {absent:,} of the rows that were fitted. Give each a cluster."
        )
    codes = pd.factorize(column.values[kept])[0]
    if codes.max() == 0:
        raise InputError("groups has one value, but resampling needs at least two clusters.")
    return codes
