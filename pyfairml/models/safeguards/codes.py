"""Refusing a fit that treats coded groups, such as races 1, 2 and 3, as an amount."""

import numpy as np
from scipy.special import fdtrc

from pyfairml.core.errors import InputError
from pyfairml.core.types import Array
from pyfairml.inference.estimator import Estimator, Fit, aim, sensitive_share
from pyfairml.rows.block import Block, Layout, Predictor
from pyfairml.rows.rows import Rows
from pyfairml.rows.terms import Term

# Chance alone leads to a refusal less often than this.
_CHANCE = 1e-4


def coded_terms(layout: Layout) -> list[Term]:
    """The sensitive columns that stand bare in the call, and hold 3 to 12 whole values."""
    bare = [term for term in layout.terms if term.is_sensitive and term.column is not None]
    return [t for t in bare if len(t.values) > 2 and all(float(v).is_integer() for v in t.values)]


def check_codes(estimator: Estimator, fit: Fit, rows: Rows) -> None:
    """Refuse a bounded fit that leaves clearly more than its bound between a column's codes.

    It is for a fit to a whole sample. On folds and resamples it would fail now and then by chance.
    """
    terms = coded_terms(rows.layout)
    if not terms or fit.fairness.bound is None or estimator.r == 1:
        return
    rows = estimator.as_fitted(fit, rows)[2]
    allowed = aim(max(estimator.allowed_share, sensitive_share(rows, fit)))
    for term in terms:
        between, chance = _between_values(term, rows, fit.link)
        if between > allowed and chance < _CHANCE:
            name = term.label
            raise InputError(
                f"The sensitive column {name!r} holds {len(term.values)} whole numbers, which were "
                f"taken as amounts. The bound then covers only a straight-line trend, and the "
                f"differences between its values still explain {between:.0%} of the variance of "
                f"the scores. If the numbers stand for groups, write 'C({name})' in sensitive. If "
                f"they are amounts, and a trend is all that you mean to bound, write 'I({name})'."
            )


def _between_values(term: Term, rows: Rows, link: Predictor) -> tuple[float, float]:
    """The share of Var(η) that lies between a column's values, and the p-value of their curve."""
    values = np.array(term.values, float)
    middle = rows.sum(lambda block: block.weights @ link(block)) / rows.layout.nobs

    def of_block(block: Block) -> tuple[Array, Array, Array]:
        eta, weights = link(block) - middle, block.weights
        members = (np.rint(block.columns.array(term.at)) == values) * weights[:, None]
        squares = np.array([weights @ (eta**2).sum(axis=1), weights @ weights])
        return members.sum(axis=0), members.T @ eta, squares

    sizes, sums, (total, squared_weights) = rows.sum(of_block)
    values, sizes, sums = values[sizes > 0], sizes[sizes > 0], sums[sizes > 0]
    n, k = rows.layout.nobs, len(values)
    n = n if rows.layout.frequency else n**2 / squared_weights
    if k < 3 or n <= k or not total > 0:
        return 0.0, 1.0
    centred = values - np.average(values, weights=sizes)
    between = float(np.sum(sums**2 / sizes[:, None]) / total)
    trend = float(np.sum((centred @ sums) ** 2) / (sizes @ centred**2) / total)
    statistic = (between - trend) / (k - 2) / max((1 - between) / (n - k), 1e-15)
    return between, float(fdtrc(k - 2, n - k, max(statistic, 0.0)))
