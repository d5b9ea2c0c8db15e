"""Write the saved models of the current format: python -m tests.storage.write_saved VERSION.

A folder is written once and never changed. Every later release must read it.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from statsmodels.genmod.families import Binomial, links

import pyfairml as pf
from tests.every_model import MODELS
from tests.simulate import SENSITIVE, simulate

SAVED = Path(__file__).parent / "saved"
TRANSFORMS = "bs(x1, df=4) + cr(x2, df=3):C(region, contr.sum) + np.log(w) + poly(time, 2)"
HALVES = {"if-berk": 0.5, "eo-komiyama": 0.5}
ENTRY, EFRON = "Surv(entry, time, status)", {"family": "cox", "ties": "efron"}
RATIO = {"min_ratio": 0.9, "rate": 0.6, "positive": 1, "aware": True, "sensitive": "sex"}
KINDS = {
    **MODELS,
    "transforms": (pf.frrm, f"y ~ {TRANSFORMS}", {"r": 0.05, "lambda_": 0.1, "weights": "w"}),
    "exposure": (pf.fgrrm, "count ~ x1", {"r": 0, "family": "poisson", "exposure": "w"}),
    "clusters": (pf.fgrrm, "event ~ x1", {"r": 0.1, "cov_type": "cluster", "groups": "school"}),
    "confidence": (pf.frrm, "y ~ x1", {"r": 0.1, "confidence": 0.95}),
    "combined": (pf.frrm, "y ~ x1", {"r": 0.2, "definition": HALVES}),
    "facil-gp": (pf.facil, "y ~ x1", {"r": 0.5, "gp": True, "landmarks": 15}),
    "facil-binary": (pf.facil, "event ~ x1", {"r": 0.5, "kernel": "quadratic", "landmarks": 3}),
    "gamma": (pf.fgrrm, "time ~ x1", {"r": 0.1, "family": "gamma"}),
    "tweedie": (pf.zglm, "count ~ x1 + x2", {"r": 0.4, "family": "tweedie", "exposure": "w"}),
    "negative-binomial": (pf.fgrrm, "count ~ x1", {"r": 0.1, "family": "negative-binomial"}),
    "cloglog": (pf.fgrrm, "event ~ x1", {"r": 0.1, "family": Binomial(links.CLogLog())}),
    "grouped": (pf.fgrrm, "cbind(count, w) ~ x1", {"r": 0.1}),
    "strata": (pf.fgrrm, f"{ENTRY} ~ x1 + strata(region)", {"r": 0.1, **EFRON, "id": "person"}),
    "zglm-cox": (pf.zglm, "Surv(time, status) ~ x1 + x2", {"r": 0.4, **EFRON, "lambda_": 0.01}),
    "rates": (pf.rate_logit, "event ~ x1 + x2", {"r": 0.1, "positive": 0, "sensitive": "sex"}),
    "rates-ratio": (pf.rate_logit, "event ~ x1 + x2", RATIO),
    "separated": (pf.fgrrm, "event ~ x1 + rare", {"r": 0.1}),
    "wild": (pf.frrm, "slipped_y ~ x1 + slipped", {"r": 0.05}),
    "bootstrap": (lambda *a, **k: pf.frrm(*a, **k).bootstrap(40), "y ~ x1", {"r": 0.1}),
}


def table(n, seed=0):
    rows, at = simulate(n, seed), np.arange(n)
    return rows.assign(
        w=1 + at % 3,
        school=at % 20,
        person=at,
        entry=rows.time * (at % 4) / 8,
        rare=np.where((rows.event == 0) & (at % 12 == 0), "yes", "no"),
        slipped=rows.x2.mask(at == 9, 9999),
        slipped_y=rows.y.mask(at == 9, 9999),
    )


def figures(res, new):
    """The numbers that a model must still give once it is loaded."""
    found = {
        "predict": res.predict(new),
        "link": res.predict(new, "link"),
        "intervals": res.get_prediction(new).conf_int(),
        "tidy": res.tidy()[["estimate", "std_error", "p_value", "conf_low", "conf_high"]],
        "fairness": [res.fairness.value, *res.fairness.conf_int()],
        "nobs": res.nobs,
    }
    if "rate_logit" in repr(res):
        found["class"] = [res.threshold, *res.predict(new, "class")]
    if "Surv(" in str(res.summary()):
        found["survival"] = res.predict_survival(new, [0.1, 1.0])
    return {name: np.asarray(values, float).tolist() for name, values in found.items()}


def main():
    warnings.simplefilter("ignore", pf.FairModelWarning)
    folder = SAVED / f"v{sys.argv[1]}"
    folder.mkdir(parents=True)
    rows, expected = table(80), {}
    new = rows[:4].assign(x1=[0.5, -0.2, 1.0, 0.1], x2=[0.3, 0.0, 1.1, -0.4])
    for name, (model, formula, arguments) in KINDS.items():
        res = model(formula, rows, **{"sensitive": SENSITIVE} | arguments)
        res.save(folder / f"{name}.pfm")
        expected[name] = figures(res, new)
    content = {"rows": new.to_dict("list"), "models": expected}
    (folder / "expected.json").write_text(json.dumps(content) + "\n")


if __name__ == "__main__":
    main()
