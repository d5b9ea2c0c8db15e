"""Every model still gives the numbers of the first release, on data where those were sound.

``pinned.json`` was written by running this file under commit c7662aa.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

PINNED = Path(__file__).with_name("pinned.json")
HC1 = {"cov_type": "HC1"}
SPLINES = "y ~ bs(x1, df=4) + cr(x2, df=3):C(region, contr.sum) + np.log(w) + poly(time, 2)"
CALLS = {
    **{
        f"{family} {definition}": (
            "fgrrm",
            formula(family),
            {"r": 0.1, "family": family, "definition": definition, **HC1},
        )
        for family in FAMILIES
        for definition in ("sp-komiyama", "sp-variance", "eo-conditional", "if-berk")
    },
    "splines": ("frrm", SPLINES, {"r": 0.05, "lambda_": 0.1, "weights": "w", **HC1}),
    "exposure": ("fgrrm", "count ~ x1", {"r": 0, "family": "poisson", "exposure": "w", **HC1}),
    "clusters": ("fgrrm", "event ~ x1", {"r": 0.1, "cov_type": "cluster", "groups": "school"}),
    "nclm": ("nclm", "y ~ x1 + x2", {"r": 0.05, "lambda_": 0.5, **HC1}),
    "zlm": ("zlm", "y ~ x1 + x2 + region", {"r": 0.35, **HC1}),
    "zlrm": ("zlrm", "event ~ x1 + x2 + region", {"max_abs_cov": 0.05, **HC1}),
    "gaussian_eo": ("gaussian_eo", "y ~ x1 + x2", HC1),
    "facil": ("facil", "y ~ x1 + x2", {"r": 0.2, "kernel": "matern52"}),
    "facil linear": ("facil", "y + count ~ x1 + x2", {"mu": 1, "kernel": "linear"}),
    "facil landmarks": ("facil", "y ~ x1 + x2", {"mu": 5, "aware": True, "landmarks": 40}),
    "facil gp": ("facil", "y ~ x1", {"r": 0.5, "gp": True, "landmarks": 15}),
}


def table(n, seed):
    return simulate(n, seed).assign(w=1 + np.arange(n) % 3, school=np.arange(n) % 40)


def figures(name):
    model, text, arguments = CALLS[name]
    rows = table(400, 0)
    new = rows.sample(200, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pf.FairModelWarning)
        res = getattr(pf, model)(text, rows, sensitive=SENSITIVE, **arguments)
        found = {
            "predict": res.predict(new[:3]),
            "fairness": [res.fairness.value, res.unfairness(new).value],
            "deviance": res.deviance,
        }
        if model != "facil":
            found["params"], found["raw_params"] = res.params, res.raw_params
        if model not in ("facil", "gaussian_eo"):
            found["bse"], found["conf_int"], found["pvalues"] = res.bse, res.conf_int(), res.pvalues
            found["prediction"] = res.get_prediction(new[:3]).conf_int()
            found["margins"] = res.get_margeff().margeff_se
    return {key: np.asarray(values, float).ravel().tolist() for key, values in found.items()}


@pytest.mark.parametrize("name", CALLS)
def test_the_numbers_are_those_of_the_release(name):
    pinned, found = json.loads(PINNED.read_text())[name], figures(name)
    assert found.keys() == pinned.keys()
    for key, values in pinned.items():
        assert_allclose(found[key], values, rtol=1e-6, atol=1e-8, err_msg=key)


if __name__ == "__main__":
    PINNED.write_text(json.dumps({name: figures(name) for name in CALLS}) + "\n")
