"""A fitted FACIL model: one point of a trade-off."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyfairml.core.errors import UnavailableError
from pyfairml.core.types import Array, Indices
from pyfairml.families.gaussian import log_precisions
from pyfairml.inference.estimator import Coefficients, Fit, LinearFit, Statistics
from pyfairml.inference.resample import Folds
from pyfairml.models.facil.dependence import Dependence
from pyfairml.models.facil.features import Features, Nystrom, Scaling, by_pieces
from pyfairml.models.facil.smoothers import Dual
from pyfairml.models.facil.tradeoff import Solution, Tradeoff
from pyfairml.rows.block import Block, Columns, Linear, Predictor
from pyfairml.rows.rows import Rows

# The sandwich has one term for each feature and response.
_MOST_TERMS = 2000
_FEWEST_FEATURES = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelFit(Fit):
    """The fit at one μ, which is read as a Gaussian process if ``gp``.

    Attributes:
        tradeoff: What it shares with the fits at every other μ. A saved fit does not keep it.
        dependence: The measure that is penalised, with its length scales settled.
        scaling: The columns that the model reads, as its kernel sees them.
        width: The number of columns of Z.
        truncated: Whether the kernel on S has fewer features than S has distinct values.
        without_folds: The folds and the fit at μ = 0 that leaves out each, once they are made.
            The fits at every μ share them.
    """

    solution: Solution
    tradeoff: Tradeoff = None  # type: ignore[assignment]
    mu: float
    dependence: Dependence
    scaling: Scaling
    width: int
    nobs: float
    gp: bool = False
    truncated: bool = False
    without_folds: list[tuple[Folds, list["KernelFit"]]] = field(default_factory=list)

    @property
    def centre(self) -> Array:
        centre = np.zeros(self.width)
        centre[self.scaling.at] = self.scaling.centre
        return centre

    def link(self, block: Block) -> Array:
        return self.solution.predictor(self.solution.coefs)(block)

    def along(self, fits: Sequence["KernelFit"]) -> Predictor:
        """The links of fits from this one's path, side by side, at about the cost of one."""
        return self.solution.predictor(*(fit.solution.coefs for fit in fits))

    def with_unconstrained(self) -> Predictor:
        """The columns of ``link``, then those of the fit at μ = 0."""
        return self.solution.predictor(self.solution.coefs, self.solution.free)

    def coefficients(self) -> Coefficients:
        raise UnavailableError(
            "A kernel fit has no coefficients. Use get_margeff() for each predictor's average "
            "effect, plot('partial-dependence') for its shape, or fit with kernel='linear'."
        )

    def raw_coefficients(self) -> Coefficients:
        return self.coefficients()

    def posterior(self) -> tuple[Predictor, Array] | None:
        if not self.gp:
            return None
        unit, scale = self.solution.latent_variance(), self.solution.noise / self.nobs
        return lambda block: np.outer(unit(block), scale), self.solution.noise

    @cached_property
    def basis(self) -> Features:
        """The features that standard errors follow: a kernel's leading ones, if it has many."""
        smoother = self.solution.smoother
        if isinstance(smoother, Dual):
            features: Features = Nystrom.of(smoother.scaling, smoother.kernel, smoother.points)
        else:
            features = smoother.features
        if isinstance(features, Scaling):
            return features
        # A landmark that leaves far less than nλ of its k(x, x) unexplained hardly moves the fit.
        felt = np.diag(features.factor) ** 2 > 1e-4 * self.nobs * smoother.lambda_
        most = _MOST_TERMS // len(self.solution.mean)
        kept = slice(max(min(int(felt.sum()), most), _FEWEST_FEATURES))
        factor = np.asfortranarray(features.factor[kept, kept])
        return replace(features, landmarks=features.landmarks[kept], factor=factor, complete=False)

    def features(self, block: Block) -> Columns:
        return Columns(by_pieces(self.basis, block), np.zeros(self.basis.width))

    def statistics(self, rows: Rows) -> Statistics:
        """Degrees of freedom are effective ones. A Gaussian process's likelihood is marginal."""
        link, n = self.link, self.nobs
        squares = rows.sum(lambda block: block.weights @ (block.y - link(block)) ** 2)
        slopes = self.tradeoff.degrees_of_freedom(self.mu)
        df_resid = n - 1 - slopes
        with np.errstate(divide="ignore"):
            if self.gp:
                terms = (n - 1) * (np.log(2 * np.pi * self.solution.noise) + 1)
                llf = -float((terms + self.tradeoff.fair_log_det(self.mu)).sum()) / 2
                variance = float(self.solution.noise.mean())
                # The function is integrated out: λ, the length scales and each σ² are left.
                scales = np.unique(self.scaling.length_scale[self.scaling.at >= rows.layout.q])
                n_parameters = 1.0 + int((scales != 1).sum()) + len(squares)
            else:
                llf = -n / 2 * float((np.log(2 * np.pi * squares / n) + 1).sum())
                variance = squares.mean() / df_resid if df_resid > 0 else np.nan
                n_parameters = self.family.n_free(len(squares)) * (slopes + 2)
        llf += len(squares) * log_precisions(rows) / 2
        return Statistics(
            deviance=float(squares.sum()),
            llf=llf,
            aic=-2 * llf + 2 * n_parameters,
            bic=-2 * llf + float(np.log(n)) * n_parameters,
            sigma=float(np.sqrt(variance)),
            df_model=slopes,
            df_resid=df_resid,
            scale=float(variance),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearKernelFit(KernelFit, LinearFit):
    """The fit of a linear kernel, which has coefficients."""

    features = LinearFit.features
    coefficients = LinearFit.coefficients


def linear_parts(scaling: Scaling, solution: Solution, width: int, at: Indices) -> dict[str, Any]:
    """The fields of a ``LinearFit`` that reports the places ``at`` of [1, Z]."""
    centre, values = np.zeros(width), np.zeros((1 + width, len(solution.mean)))
    centre[scaling.at] = scaling.centre
    values[0], values[1 + scaling.at] = solution.mean, solution.coefs / scaling.scale[:, None]
    linear = Linear(centre, values)
    params = linear.uncentred()
    params[1 + np.delete(np.arange(width), scaling.at)] = np.nan
    return {"linear": linear, "params": Coefficients(at, params[at])}
