import numpy as np
import pytest
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics.pairwise import polynomial_kernel

from pyfairml.models.facil.kernels import KERNELS, Aware, Kernel

ORACLES = {
    "linear": gp.DotProduct(0),
    "rbf": gp.RBF(),
    "matern": gp.Matern(),
    "matern12": gp.Matern(nu=0.5),
    "matern32": gp.Matern(nu=1.5),
    "matern52": gp.Matern(nu=2.5),
    "quadratic": lambda a, b: polynomial_kernel(a, b, degree=2, gamma=1),
    "polynomial": lambda a, b: polynomial_kernel(a, b, gamma=1),
}
POINTS = np.random.default_rng(0).normal(size=(70, 3))


@pytest.mark.parametrize("name", KERNELS)
def test_equals_scikit_learn(name):
    expected = ORACLES[name](POINTS, POINTS)
    np.testing.assert_allclose(KERNELS[name](POINTS[:9], POINTS), expected[:9], atol=1e-12)
    np.testing.assert_allclose(KERNELS[name].diagonal(POINTS), np.diag(expected), atol=1e-12)


@pytest.mark.parametrize("kernel", [*KERNELS.values(), Aware(KERNELS["rbf"], KERNELS["linear"], 1)])
def test_the_scale_gradient_equals_finite_differences(kernel):
    weights = np.random.default_rng(1).normal(size=(70, 70))
    weights += weights.T
    numerical = Kernel.scale_gradient(kernel, POINTS, weights)
    np.testing.assert_allclose(kernel.scale_gradient(POINTS, weights), numerical, rtol=1e-6)
