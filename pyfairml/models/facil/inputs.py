"""The columns that a kernel model reads, their length scales, and the kernel on them."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.linalg import varying
from pyfairml.engines.basis import require_enough_rows, standardise
from pyfairml.models.facil.evidence import best_length_scales
from pyfairml.models.facil.features import LengthScale, Scaling, draw_landmarks, with_length_scale
from pyfairml.models.facil.kernels import Aware, Kernel
from pyfairml.rows.moments import Moments
from pyfairml.rows.rows import Rows


@dataclass(frozen=True, eq=False)
class Inputs:
    """A kernel and the scaled columns that it takes: X's, after S's if it is aware."""

    kernel: Kernel
    scaling: Scaling
    of_x: Scaling
    notes: list[Note]
    converged: bool = True


def choose_inputs(
    rows: Rows,
    first: Moments,
    kernel: Kernel,
    length_scale: LengthScale | Literal["ard"],
    *,
    beside: tuple[Scaling, Kernel] | None,
    lambda_: float | None,
    gp: bool,
    seed: int,
) -> Inputs:
    """Settle the inputs, from the moments of [S, X, y]. ``beside`` is an aware model's S part."""
    standard, notes = _usable_predictors(rows, first, penalised=lambda_ != 0)
    given = None if isinstance(length_scale, str) else length_scale
    of_x = with_length_scale(rows, standard, kernel, given, of_s=False, seed=seed)
    kernel.check(lambda count: draw_landmarks(rows, of_x, count, seed))
    has_scale = kernel.radial or kernel.usual_scale(of_x.width) is not None
    inputs = Inputs(kernel, of_x, of_x, notes)
    if beside is not None:
        on_s, kernel_s = beside
        inputs = Inputs(Aware(kernel, kernel_s, on_s.width), on_s.join(of_x), of_x, notes)
    if not (length_scale == "ard" or (gp and length_scale is None and has_scale)):
        return inputs
    scaling, more, converged = best_length_scales(
        rows,
        first,
        inputs.scaling,
        inputs.kernel,
        lambda_=lambda_,
        each_column=length_scale == "ard",
        seed=seed,
    )
    of_x = of_x.stretched(scaling.length_scale[-of_x.width :])
    return replace(inputs, scaling=scaling, of_x=of_x, notes=notes + more, converged=converged)


def _usable_predictors(rows: Rows, first: Moments, penalised: bool) -> tuple[Scaling, list[Note]]:
    layout = rows.layout
    columns = np.arange(layout.q, len(layout.names))
    varies = varying(first.variance[columns], first.mean[columns])
    if not varies.any():
        raise InputError(
            "facil needs a predictor that varies, and the formula has none in these rows. "
            "Add one to the right of the ~."
        )
    if not penalised:
        require_enough_rows(layout, 1 + int(varies.sum()), "Pass lambda_ > 0, or leave it out.")
        basis, notes = standardise(first, layout)
        return Scaling.of(first, basis.predictors), notes
    constant = listing(layout.names[j] for j in columns[~varies])
    notes = [Note(f"Dropped {constant}: constant in these rows.")] if constant else []
    return Scaling.of(first, columns[varies]), notes
