"""Which predictors tell most about each attribute."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.linalg import varying
from pyfairml.core.types import Array, Indices
from pyfairml.design.design import Design
from pyfairml.evaluation.groups import ALL, Grouping
from pyfairml.evaluation.scores import Scores
from pyfairml.inference.meat import mean_covariance
from pyfairml.rows.block import Block
from pyfairml.rows.moments import Moments, moments
from pyfairml.rows.rows import PerRow

_COLUMNS = ["attribute", "predictor", "estimate", "conf_low", "conf_high"]
_LISTED = 10
_MOST_LEVELS = 100


class _Pair(NamedTuple):
    """The combinations of some predictors and of an attribute's columns that correlate most."""

    attribute: str
    predictor: str
    correlation: float
    df: int
    slopes: Array


def _whitener(found: Moments, at: Indices) -> Array:
    """The map from all columns to uncorrelated combinations of some, each of unit variance."""
    at = at[varying(found.variance[at], found.mean[at])]
    sd = np.sqrt(found.variance[at])
    sizes, vectors = np.linalg.eigh(found.scatter[np.ix_(at, at)] / found.total / np.outer(sd, sd))
    kept = sizes > 1e-10
    whitener = np.zeros((len(found.mean), kept.sum()))
    whitener[at] = vectors[:, kept] / np.sqrt(sizes[kept]) / sd[:, None]
    return whitener


def _pairs(found: Moments, design: Design, attributes: list[Grouping], q: int) -> Iterator[_Pair]:
    """Each attribute with all the terms that do not read it, and then with the closest of them."""
    terms = design.predictors
    widths = [q, *(len(term.names) for term in terms), *(one.width for one in attributes)]
    places = np.split(np.arange(len(found.mean)), np.cumsum(widths))[1:-1]
    whitener = cache(lambda *parts: _whitener(found, np.concatenate([places[k] for k in parts])))
    reads = [{v for f in design.factors_of([t]) for v in f.variables} for t in terms]
    for own, one in enumerate(attributes, start=len(terms)):
        others = [k for k in range(len(terms)) if one.name not in reads[k]]
        sets = {terms[k].label: [k] for k in others} | ({ALL: others} if len(others) > 1 else {})
        right, pairs = whitener(own), []
        covariances = found.scatter @ right / found.total
        for label, left in ((label, whitener(*parts)) for label, parts in sets.items()):
            if (cross := left.T @ covariances).size:
                u, sizes, vt = np.linalg.svd(cross, full_matrices=False)
                slopes = left @ u[:, 0] + right @ vt[0]
                pairs.append(_Pair(one.name, label, min(sizes[0], 1.0), cross.size, slopes))
        # Chance alone gives a term of many columns a squared correlation of about df / n.
        pairs.sort(key=lambda p: (p.predictor != ALL, p.df / found.total - p.correlation**2))
        yield from pairs[: _LISTED + 1]


def proxies(scores: Scores, design: Design | None, alpha: float) -> tuple[pd.DataFrame, list[Note]]:
    """The first canonical correlation of each attribute with all predictors and the closest terms.

    For two numbers that is |r|, and for a number and a factor, the correlation ratio.
    """
    layout, notes = scores.rows.layout, []
    usable = [one for one in scores.attributes if one.width <= _MOST_LEVELS]
    if design and (skipped := [one.name for one in scores.attributes if one not in usable]):
        text = f"Proxies are not sought for {listing(skipped)}, with over {_MOST_LEVELS} levels."
        notes.append(Note(text, warn=False))

    def encoded(block: Block) -> Array:
        return np.hstack([one.encode(block).toarray() for one in usable])

    found = moments(scores.rows, encoded) if design and usable else None
    if not (found and design and (pairs := list(_pairs(found, design, usable, layout.q)))):
        return pd.DataFrame(columns=_COLUMNS), notes
    attribute, predictor, rho, df, slopes = map(np.array, zip(*pairs, strict=True))
    d, centre = len(layout.names), found.mean

    def influence(block: Block) -> Array:
        u = block.columns.dot(slopes.T[:d], centre[:d])
        v = (encoded(block) - centre[d:]) @ slopes.T[d:]
        return u * v - rho * (u * u + v * v) / 2

    try:
        variance = np.diag(mean_covariance(scores.rows, PerRow(influence), 3).cov)
    except InputError:  # one cluster
        variance = np.full(len(pairs), np.nan)
    columns = attribute, predictor, rho, *_limits(rho, variance, df, layout.nobs, alpha)
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True))), notes


@np.errstate(all="ignore")
def _limits(rho: Array, variance: Array, df: Array, n: float, alpha: float) -> tuple[Array, Array]:
    """Fisher's limits with a robust error. The lower allows for ρ being a maximum over df."""
    rho = np.minimum(rho, 1 - 1e-15)
    error = np.sqrt(np.maximum(variance, 0.0)) / (1 - rho**2)
    # The robust error is itself noisy, and far too small where a level is rare.
    wide = np.maximum(error, 1 / np.sqrt(np.maximum(n - 2 - df, 0.0)))
    lower = np.tanh(np.arctanh(rho) - np.sqrt(chdtri(df, alpha)) * wide)
    upper = np.tanh(np.arctanh(rho) - ndtri(alpha / 2) * wide)
    return np.fmax(lower, 0.0), np.fmin(upper, 1.0)
