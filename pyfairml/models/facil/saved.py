"""What a saved FACIL model holds besides what every model does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.records import OneOf, Record
from pyfairml.models.facil import kernels
from pyfairml.models.facil.dependence import Dependence
from pyfairml.models.facil.features import Nystrom, Scaling
from pyfairml.models.facil.fit import KernelFit, LinearKernelFit
from pyfairml.models.facil.smoothers import Dual, Primal
from pyfairml.models.facil.tradeoff import Solution
from pyfairml.rows.block import Layout

_KERNEL = OneOf(
    matern=(kernels.Radial, Record(kernels.Radial, "twice_nu")),
    polynomial=(kernels.Polynomial, Record(kernels.Polynomial, "degree")),
    rbf=(kernels.Radial, Record(kernels.Radial)),  # these two are only read, from format 1
    linear=(kernels.Polynomial, Record(kernels.Polynomial)),
)
_KERNEL.kinds["aware"] = kernels.Aware, Record(kernels.Aware, "q", on_x=_KERNEL, on_s=_KERNEL)
_SCALING = Record(Scaling, "at centre sd length_scale")
_NYSTROM = Record(Nystrom, "landmarks factor complete", scaling=_SCALING, kernel=_KERNEL)
_FEATURES = OneOf(scaling=(Scaling, _SCALING), nystrom=(Nystrom, _NYSTROM))
_SMOOTHER = OneOf(
    primal=(Primal, Record(Primal, "centre factor lambda_", features=_FEATURES)),
    dual=(Dual, Record(Dual, "points shares means lambda_", scaling=_SCALING, kernel=_KERNEL)),
)
_OWN = Record(
    dict,
    "mu nobs gp",
    solution=Record(Solution, "mean coefs free explained noise removed", smoother=_SMOOTHER),
    dependence=Record(
        Dependence, "definition normalised length_scale eps landmarks seed", kernel=_KERNEL
    ),
    scaling=_SCALING,
    # The covariance is in the coordinates of this basis, whose order rounding can decide.
    basis=_FEATURES,
)


def to_data(fit: Any) -> dict[str, Any]:
    """Only a Gaussian process's posterior needs the rows' weights or their covariance matrix."""
    for kernel in (getattr(fit.basis, "kernel", None), fit.dependence.kernel):
        for part in (kernel.on_x, kernel.on_s) if isinstance(kernel, kernels.Aware) else [kernel]:
            if isinstance(part, kernels.Custom):
                raise InputError(
                    f"The kernel {part.name!r} is a function, and a saved model holds no code. "
                    f"Fit with a named kernel ({listing(kernels.KERNELS)}), or keep the model "
                    "with pickle."
                )
    data = _OWN.write(fit)
    if not fit.gp:
        solution, nothing = data["solution"], np.zeros(0)
        solution["removed"] = nothing
        solution["smoother"]["shares" if "shares" in solution["smoother"] else "factor"] = nothing
    return data


def from_data(common: dict[str, Any], own: Mapping[str, Any], layout: Layout) -> KernelFit:
    """The fit that ``to_data`` wrote, given the fields that every fit has."""
    fields = _OWN.read(own)
    basis, kind = fields.pop("basis"), LinearKernelFit if "linear" in common else KernelFit
    fit = kind(**common, **fields, width=len(layout.names))
    vars(fit)["basis"] = basis
    return fit


def disclosures(fit: Any, n_rows: int) -> list[Note]:
    """What the file tells of single training rows."""
    smoother = fit.solution.smoother
    what = "predictors and sensitive attributes" if fit.needs_sensitive else "predictors"
    if isinstance(smoother, Primal) and isinstance(smoother.features, Scaling):
        text = (
            f"A Gaussian process's intervals need the covariance matrix of the {what}, from which "
            "the means within each level follow, and so the row of anyone alone in a level."
        )
        return [Note(f"{text} Guard the file as you do the data.")] if fit.gp else []
    count = len(fit.solution.coefs)
    text = (
        f"The saved model holds the {what} of {count:,} of the {n_rows:,} training rows, which a "
        "kernel needs in order to predict. Its coefficients can also reveal those rows' responses "
        "and sensitive attributes. Guard the file as you do the data."
    )
    return [Note(text)]
