"""What a model tells the sandwich: how each row moves its estimates."""

from collections.abc import Callable
from dataclasses import dataclass

from pyfairml.core.errors import Note
from pyfairml.core.types import Array
from pyfairml.inference.uncertainty import KinkRegions
from pyfairml.rows.rows import PerRow, Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class Influence:
    """Estimating functions ψ, and the matrices that turn their mean into errors of the estimates.

    To first order, the error of the flattened coefficients is ``params`` @ (the weighted mean of
    ψ, less its expectation). ψ need not be centred, and must not be multiplied by the weights.
    Coefficients (P, K) are flattened row by row.

    Attributes:
        rows: The rows, in the order that ``terms`` needs.
        terms: Gives ψ for a block, (n, m): an array, or ``Psi`` if it holds any scores.
        params: (PK, m), for ``Fit.coefficients()``; ``None`` if there are none. A coefficient that
            is fixed or dropped has a row of zeros, and gets no standard error.
        raw: (DK, m), for the coefficients of ``Fit.features``. In a linear fit those are
            ``linear.coefs``, with ``linear.centre`` held fixed.
        n_parameters: The k of the small-sample factor n / (n − k).
        null: (qK, m), for the sensitive coefficients with the penalty held fixed, if they exist
            and the penalty was estimated.
        kink: Given the covariance of the mean of ψ, (m, m), describes the coefficients whose
            intervals are not Wald's.
        follow: (PK + DK, len(at)): how the coefficients, then the raw ones, move with each of
            those that ``kink`` describes, so that doubt about the kink reaches them too.
        prior: (m, k): further errors of the mean of ψ, of one sd each, that make a prior's share of
            the posterior variance.
        bias: (PK + DK, k): the same for a bias of the coefficients, then of the raw ones, that is
            too large to ignore. Errors are then root mean squared errors.
        pull: The variance of what the bound adds to each row's residual, in a family whose own
            residuals shrink with their mean.
        notes: What to know when reading the errors.
    """

    rows: Rows
    terms: PerRow
    params: Array | None
    raw: Array
    n_parameters: float
    null: Array | None = None
    kink: Callable[[Array], KinkRegions | None] | None = None
    follow: Array | None = None
    prior: Array | None = None
    bias: Array | None = None
    pull: float = 0.0
    notes: tuple[Note, ...] = ()
