"""One small fit of each model and family, by name."""

from functools import cache

import pyfairml as pf
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

MODELS = {
    **{name: (pf.fgrrm, formula(name), {"r": 0.05, "family": name}) for name in FAMILIES},
    "nclm": (pf.nclm, "y ~ x1 + x2", {"r": 0.05, "lambda_": 0.5}),
    "zlm": (pf.zlm, "y ~ x1 + x2 + region", {"r": 0.35}),
    "zlrm": (pf.zlrm, "event ~ x1 + x2 + region", {"max_abs_cov": 0.05}),
    "facil": (pf.facil, "y ~ x1 + x2", {"r": 0.2, "kernel": "matern52"}),
    "facil-classes": (pf.facil, "grade ~ x1 + x2", {"mu": 5, "aware": True, "landmarks": 40}),
    "facil-outputs": (
        pf.facil,
        "y + count ~ x1 + x2",
        {"mu": 1, "kernel": "linear", "normalised": "full"},
    ),
    "gaussian_eo": (pf.gaussian_eo, "y ~ x1 + x2", {}),
}


@cache
def fit_named(name):
    """Fitted to ``simulate(200)``."""
    model, text, arguments = MODELS[name]
    return model(text, simulate(200), sensitive=SENSITIVE, **arguments)
