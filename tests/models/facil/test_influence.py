from dataclasses import replace

import numpy as np
import pytest

from pyfairml.models.facil.estimator import Facil
from pyfairml.models.facil.gaussian_eo import GaussianEO
from pyfairml.models.facil.kernels import KERNELS
from pyfairml.rows.rows import MemoryRows
from tests.kernel_data import PREDICTORS, SENSITIVE, curved

LINEAR = Facil(kernel=KERNELS["linear"], lambda_=0.3, r=0.2, eps=0.2)


def rows_of(data, response, weights=None):
    parts = (data[columns].to_numpy() for columns in (response, SENSITIVE, PREDICTORS))
    return MemoryRows.of(*parts, weights)


def analytic(model, rows, at):
    fit, whole = model.fit(rows), rows.to_arrays()
    influence = model.influence(fit, rows)
    basis = np.column_stack([np.ones(len(at)), fit.features(at).array()])
    moved = influence.terms.function(whole) @ influence.raw.T
    return basis @ moved.reshape(len(whole), basis.shape[1], -1)


@pytest.mark.parametrize("response", [["y"], ["y", "y2"]])
@pytest.mark.parametrize(
    "model",
    [
        LINEAR,
        replace(LINEAR, definition="dp"),
        replace(LINEAR, normalised=True),
        replace(LINEAR, r=0.0),
        replace(LINEAR, r=1.0),
        replace(LINEAR, r=None, mu=3.0, normalised=True, definition="dp"),
        replace(LINEAR, length_scale=(1.0, 2.0, 0.5), sensitive_length_scale=(2.0, 1.0)),
        GaussianEO(),
        GaussianEO(r=0.3),
    ],
)
def test_equals_the_derivative_in_a_rows_weight(model, response):
    data, at, step = curved(40), rows_of(curved(5, seed=1), response).to_arrays(), 1e-5
    found = analytic(model, rows_of(data, response), at)
    for row in (0, 7, 23):
        nudge = step * np.eye(40)[row]
        up, down = (model.fit(rows_of(data, response, 1 + d)).link(at) for d in (nudge, -nudge))
        np.testing.assert_allclose(found[row], 40 * (up - down) / (2 * step), atol=1e-6)


@pytest.mark.parametrize("landmarks", [None, (0, 1, 2, 3, 4, 5, 6, 7)])
def test_a_kernels_equals_the_derivative_at_fixed_scales(landmarks):
    data, at, step = curved(40), rows_of(curved(5, seed=1), ["y"]).to_arrays(), 3e-4
    rbf = KERNELS["rbf"]
    model = Facil(r=0.2, lambda_=0.01, normalised=True, sensitive_kernel=rbf, landmarks=landmarks)

    def in_own_units(weights):
        def scales(columns):
            variance = np.diag(np.cov(data[columns].T, aweights=weights, ddof=0))
            return tuple(1.5 * data[columns].std().to_numpy() / np.sqrt(variance))

        return replace(
            model, length_scale=scales(PREDICTORS), sensitive_length_scale=scales(SENSITIVE)
        )

    found = analytic(in_own_units(np.ones(40)), rows_of(data, ["y"]), at)
    nudge = step * np.eye(40)[11]
    up, down = (
        in_own_units(w).fit(rows_of(data, ["y"], w)).link(at) for w in (1 + nudge, 1 - nudge)
    )
    np.testing.assert_allclose(found[11], 40 * (up - down) / (2 * step), atol=1e-5)


@pytest.mark.parametrize("model", [LINEAR, Facil(r=0.3, normalised=True), GaussianEO(r=0.3)])
def test_the_unfairness_of_a_fixed_fit_moves_as_its_derivative_says(model):
    fit, data, step = model.fit(rows_of(curved(), ["y", "y2"])), curved(40, seed=2), 1e-5
    rows, nudge = rows_of(data, ["y", "y2"]), step * np.eye(40)[5]
    noise = model.unfairness_noise(fit, rows)
    up, down = (model.unfairness(fit, rows_of(data, ["y", "y2"], 1 + d)) for d in (nudge, -nudge))
    assert noise.value == pytest.approx(model.unfairness(fit, rows).value)
    found = noise.terms.function(rows.to_arrays())[5, 0]
    assert found == pytest.approx(40 * (up.value - down.value) / (2 * step), rel=1e-5)
