"""Which predictors tell most about each attribute."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.linalg import varying
from pyfairml.core.types import Array, Indices
from pyfairml.design.design import Design
from pyfairml.evaluation.groups import ALL
from pyfairml.evaluation.scores import Scores
from pyfairml.inference.meat import mean_covariance
from pyfairml.rows.block import Block
from pyfairml.rows.moments import Moments, moments
from pyfairml.rows.per_row import PerRow

_COLUMNS = ["attribute", "predictor", "estimate", "conf_low", "conf_high"]
_LISTED = 10
_MOST_LEVELS = 100


@dataclass(frozen=True, eq=False)
class _Pair:
    """The combinations of some predictors and of an attribute's columns that correlate most."""

    attribute: str
    predictor: str
    correlation: float
    df: int
    at: tuple[Indices, Indices]
    slopes: tuple[Array, Array]


def _whitener(found: Moments, at: Indices) -> tuple[Indices, Array]:
    """The columns that vary, and the map from them to uncorrelated ones of unit variance."""
    at = at[varying(found.variance[at], found.mean[at])]
    sd = np.sqrt(found.variance[at])
    sizes, vectors = np.linalg.eigh(found.scatter[np.ix_(at, at)] / found.total / np.outer(sd, sd))
    kept = sizes > 1e-10
    return at, vectors[:, kept] / np.sqrt(sizes[kept]) / sd[:, None]


def proxies(scores: Scores, design: Design | None, alpha: float) -> tuple[pd.DataFrame, list[Note]]:
    """The first canonical correlation of each attribute with all predictors and the closest terms.

    For two numbers that is |r|, and for a number and a factor, the correlation ratio.
    """
    if design is None:
        return pd.DataFrame(columns=_COLUMNS), []
    layout = scores.rows.layout
    usable = [one for one in scores.attributes if one.width <= _MOST_LEVELS]
    notes = []
    if skipped := [one.name for one in scores.attributes if one not in usable]:
        text = f"Proxies are not sought for {listing(skipped)}, with over {_MOST_LEVELS} levels."
        notes.append(Note(text, warn=False))
    if not usable:
        return pd.DataFrame(columns=_COLUMNS), notes

    def encoded(block: Block) -> Array:
        return np.hstack([one.encode(block).toarray() for one in usable])

    found = moments(scores.rows, encoded)
    terms, start = {}, layout.q
    for term in design.predictors:
        reads = {v for f in design.factors_of([term]) for v in f.expression.variables}
        terms[term.label] = reads, _whitener(found, start + np.arange(len(term.names)))
        start += len(term.names)
    pairs, together = [], {}
    for one in usable:
        name, own = one.name, _whitener(found, start + np.arange(one.width))
        start += one.width
        others = {label: side for label, (reads, side) in terms.items() if name not in reads}
        each = [_pair(found, name, label, side, own) for label, side in others.items()]
        # Chance alone gives a term of many columns a squared correlation of about df / n.
        each.sort(key=lambda pair: pair.df / layout.nobs - pair.correlation**2)
        if len(others) > 1:
            if (key := tuple(others)) not in together:
                together[key] = _whitener(found, np.concatenate([s[0] for s in others.values()]))
            pairs.append(_pair(found, name, ALL, together[key], own))
        pairs += [pair for pair in each if pair.df][:_LISTED]
    pairs = [pair for pair in pairs if pair.df]
    if not pairs:
        return pd.DataFrame(columns=_COLUMNS), notes
    d, centre = len(layout.names), found.mean
    slopes = np.zeros((2, len(centre), len(pairs)))
    for k, pair in enumerate(pairs):
        for side in (0, 1):
            slopes[side, pair.at[side], k] = pair.slopes[side]
    rho = np.array([pair.correlation for pair in pairs])

    def influence(block: Block) -> Array:
        u = block.columns.dot(slopes[0, :d], centre[:d])
        v = (encoded(block) - centre[d:]) @ slopes[1, d:]
        return u * v - rho * (u * u + v * v) / 2

    try:
        variance = np.diag(mean_covariance(scores.rows, PerRow(influence), 3).cov)
    except InputError:  # one cluster
        variance = np.full(len(pairs), np.nan)
    lower, upper = _limits(rho, variance, np.array([p.df for p in pairs]), layout.nobs, alpha)
    names = [pair.attribute for pair in pairs], [pair.predictor for pair in pairs]
    return pd.DataFrame(dict(zip(_COLUMNS, [*names, rho, lower, upper], strict=True))), notes


def _pair(
    found: Moments, name: str, label: str, left: tuple[Indices, Array], right: tuple[Indices, Array]
) -> _Pair:
    cross = left[1].T @ found.scatter[np.ix_(left[0], right[0])] @ right[1] / found.total
    pair = _Pair(name, label, 0.0, cross.size, (left[0], right[0]), (np.zeros(0), np.zeros(0)))
    if not cross.size:
        return pair
    u, sizes, vt = np.linalg.svd(cross, full_matrices=False)
    return replace(
        pair, correlation=min(sizes[0], 1.0), slopes=(left[1] @ u[:, 0], right[1] @ vt[0])
    )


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
