"""Multinomial logistic regression, with one linear predictor for each class."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import softmax

from pyfairml.core.types import Array
from pyfairml.families.base import Null
from pyfairml.families.pointwise import Pointwise
from pyfairml.responses import Classes
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows


@dataclass(frozen=True)
class Multinomial(Pointwise):
    """Deviance −2 log p of the observed class, with p = softmax(η).

    The likelihood cannot see a number added to every class, so coefficients sum to zero over the
    classes. The last of ``terms`` is p, from which the Hessian diag(p) − ppᵀ follows.
    """

    name = "multinomial"
    link = "softmax"
    response = Classes()
    in_glmnet = True
    eta_meaning = "the log odds of the class, against the average class"
    ratio = "odds"
    accepts = ()

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        # Reducing over a few classes is far quicker when each class is contiguous.
        shifted = np.array(eta, order="F")
        shifted -= shifted.max(axis=1, keepdims=True)
        probability = np.exp(shifted)
        total = probability.sum(axis=1)
        probability /= total[:, None]
        deviance = 2 * (np.log(total) - np.einsum("ik,ik->i", y, shifted))
        return deviance, probability - y, probability

    def block_hessian(self, block: Block, curvature: Array, centre: Array) -> Array:
        # diag(p) − ppᵀ = Σ_{j<k} p_j p_k (e_j − e_k)(e_j − e_k)ᵀ: one symmetric product a pair.
        size, n_classes = 1 + block.columns.width, curvature.shape[1]
        hessian = np.zeros((n_classes, n_classes, size, size))
        for j, k in combinations(range(n_classes), 2):
            gram = block.columns.gram(block.weights * curvature[:, j] * curvature[:, k], centre)
            hessian[j, k] = hessian[k, j] = -gram
            hessian[j, j] += gram
            hessian[k, k] += gram
        return hessian.transpose(2, 0, 3, 1)

    def pin(self, hessian: Array, curvature: float) -> None:
        diagonal = np.arange(len(hessian))
        hessian[diagonal, :, diagonal, :] += curvature / hessian.shape[1]

    def n_free(self, n_outputs: int) -> int:
        return n_outputs - 1

    def signs(self, y: Array, eta: Array) -> Array:
        return 1 - 2 * y[:, 0]

    def inverse_link(self, eta: Array) -> Array:
        return softmax(eta, axis=1)

    def link_of(self, mean: Array) -> Array:
        logs = np.log(np.clip(mean, 1e-15, 1 - 1e-15))
        return logs - logs.mean()

    def null(self, rows: Rows) -> Null:
        intercept = super().null(rows).intercept
        shares = softmax(intercept)
        return Null(intercept, float(np.min(shares * (1 - shares))))

    def expected_curvature(self, eta: Array, curvature: Array) -> Array:
        return np.einsum("ik,ik->i", curvature, 1 - curvature)
