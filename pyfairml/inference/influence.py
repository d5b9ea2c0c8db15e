"""What a model tells the sandwich: how each row moves its estimates."""

from collections.abc import Callable
from dataclasses import dataclass

from pyfairml.core.errors import Note
from pyfairml.core.types import Array, Indices
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows


@dataclass(frozen=True, eq=False)
class Pieces:
    """What some coefficients' targets may be, where they are only piecewise smooth in the data.

    In piece l the error of the data is described by independent standard normals D and E, with
    ``low[l]`` ≤ D ≤ ``high[l]``, and the target is ``centre[l] + slope[l] D + spread[l] E``. The
    interval for a critical value z is the range of that over all pieces and D² + E² ≤ z². One
    piece with no limits on D gives Wald's interval.

    Attributes:
        at: The m positions, in the flattened coefficients, that this describes.
        low: (L,), may be −∞.
        high: (L,), may be ∞.
        centre: (L, m).
        slope: (L, m).
        spread: (L, m).
        reach: If given, (L, m): the bound keeps |target| below reach · (1 + z reach_error).
        reach_error: The relative standard error of ``reach``.
    """

    at: Indices
    low: Array
    high: Array
    centre: Array
    slope: Array
    spread: Array
    reach: Array | None = None
    reach_error: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Influence:
    """Estimating functions ψ, and the matrices that turn their mean into errors of the estimates.

    To first order, the error of the flattened coefficients is ``params`` @ (the weighted mean of
    ψ, less its expectation). ψ need not be centred, and must not be multiplied by the weights.
    Coefficients (P, K) are flattened row by row.

    Attributes:
        rows: The rows, in the order that ``terms`` needs.
        terms: Gives ψ for a block, (n, m): an array, or ``Columns`` if part of it is sparse.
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
        bias: (m,), the estimates' bias in the units of ψ, where it is too large to ignore. Errors
            are then root mean squared errors.
        floor: Raises the covariance of the mean of ψ where too few rows stand behind it.
        unbounded: The positions of flattened coefficients that would be infinite.
        notes: What to know when reading the errors.
    """

    rows: Rows
    terms: PerRow
    params: Array | None
    raw: Array
    n_parameters: float
    null: Array | None = None
    kink: Callable[[Array], Pieces | None] | None = None
    follow: Array | None = None
    bias: Array | None = None
    floor: Callable[[Array], Array] | None = None
    unbounded: tuple[int, ...] = ()
    notes: tuple[Note, ...] = ()
