"""The arguments of ``bootstrap``, checked and tied to the training rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_count, check_jobs
from pyfairml.core.errors import InputError, announce
from pyfairml.design.sample import Sample, encode
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.bootstrap import bootstrap
from pyfairml.inference.estimator import LinearFit
from pyfairml.inference.uncertainty import Resampling
from pyfairml.inference.unfairness import unfairness_error
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows

_LEAST_REPLICATES = 10


def bootstrapped(
    model: FittedModel,
    n: int,
    random_state: Any,
    n_jobs: int | None,
    groups: Any,
    data: Any,
    **roles: Any,
) -> FittedModel:
    """The same model, with the bootstrap as its uncertainty.

    ``roles`` are the weights, offset and exposure that belong to ``data``.
    """
    n, seed = check_count("n", n, _LEAST_REPLICATES), _seed(random_state)
    check_jobs(n_jobs)
    if data is not None:
        sample = _training_rows(model, data, groups, roles)
    else:
        for name in (name for name, values in roles.items() if values is not None):
            raise InputError(f"{name} belongs to the training table: pass data with it.")
        sample = model.require_sample("bootstrap", "Pass the same table as data=.")
    rows = sample.rows if groups is None else _with_clusters(sample, groups, data)
    resampling = Resampling(n, seed, own_groups=groups is not None)
    fit = model.fit
    if model.sample is None and isinstance(fit, LinearFit):
        # A saved fit does not know its prior, nor which rows it set aside. The same fit again does.
        again = model.estimator.fit(sample.rows)
        is_same = np.allclose(again.coefficients().values, fit.params.values, equal_nan=True)
        fit = again if is_same else fit
    found = bootstrap(model.estimator, fit, rows, resampling, n_jobs)
    announce(found.notes)
    known = {name: value for name, value in model.figures.items() if name != "margins"}
    if groups is not None:
        known["unfairness_error"] = unfairness_error(model.estimator, fit, rows)
    return replace(model, sample=model.sample or sample, figures={**known, "uncertainty": found})


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return check_count("random_state", random_state, 0)


def _training_rows(model: FittedModel, data: Any, groups: Any, roles: dict[str, Any]) -> Sample:
    """Encode ``data``, which must be the rows that the model was fitted to."""
    sample = encode(model.design, data, response=True, sensitive=True, **roles)
    layout = model.layout
    if sample.rows.layout.n_rows != layout.n_rows:
        fault = f"it has {sample.rows.layout.n_rows:,} usable rows, not {layout.n_rows:,}"
    elif not model.fits_as_in_training(sample.rows):
        fault = "its values or weights give another deviance"
    elif layout.has_groups and not sample.rows.layout.has_groups and groups is None:
        raise InputError("The model was fitted with clusters, which data lacks. Pass groups=.")
    else:
        return sample
    raise InputError(
        f"data is not the table that the model was fitted to: {fault}. The bootstrap resamples "
        "the training rows. If the fit was given weights, an offset or an exposure as an array, "
        "pass that too, as in weights=w. For other rows, fit the model to them first."
    )


def _with_clusters(sample: Sample, groups: Any, data: Any) -> Rows:
    """The rows with these clusters in place of any of their own."""
    if isinstance(groups, str) and data is None and sample.rows.in_memory:
        if groups not in sample.table():
            raise InputError(
                f"The model keeps only the columns that it uses, and {groups!r} is not one. Pass "
                f"the column itself, as groups=data[{groups!r}], or pass the table too, as data=."
            )
    elif not isinstance(groups, str) and sample.rows.in_memory and not sample.complete.all():
        if isinstance(groups, pd.Series) and not groups.index.equals(sample.input_index):
            groups = groups.reindex(sample.index)
        if np.shape(groups) == sample.index.shape:  # only the rows that were fitted have one
            known = pd.Series(np.asarray(groups), np.flatnonzero(sample.complete))
            groups = known.reindex(range(len(sample.complete))).to_numpy()
    wanted = {groups: None} if isinstance(groups, str) else {"groups": groups}
    rows, _ = sample.group_columns(wanted, data)
    if absent := rows.sum(lambda block: int(np.isnan(block.extra).sum())):
        raise InputError(
            f"groups is missing for {absent:,} of the rows that were fitted. Give each a cluster."
        )

    def clustered(block: Block) -> Block:
        assert block.extra is not None
        return replace(block, groups=(block.extra[:, 0] + 0.0).view(np.int64), extra=None)

    return rows.map(clustered, replace(rows.layout, has_groups=True))
