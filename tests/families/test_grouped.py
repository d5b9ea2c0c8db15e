"""Counts of successes and failures give what the rows written out give."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.families.forms import RIGHT, table
from tests.simulate import SENSITIVE


def both(model=pf.fgrrm, left="cbind(wins, losses)", **options):
    rows = table()
    outcomes = [
        rows.loc[rows.index.repeat(rows[c])].assign(won=c == "wins") for c in ("wins", "losses")
    ]
    written = pd.concat(outcomes, ignore_index=True).astype({"won": int})
    return (
        model(f"{left} ~ {RIGHT}", rows, sensitive=SENSITIVE, **options),
        model(f"won ~ {RIGHT}", written, sensitive=SENSITIVE, **options),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"r": 0.1},
        {"r": 0.1, "left": "wins + losses", "family": "probit", "lambda_": 0.01},
        {"r": 0.1, "definition": "if-berk", "groups": "person"},
        {"r": 0.1, "definition": "eo-conditional", "offset": "years"},
        {"r": 0.3, "model": pf.zlrm},
    ],
)
def test_the_fit_and_its_errors(options):
    grouped, written = both(**options)
    for name in ("params", "bse", "pvalues", "llf", "deviance", "aic", "bic", "nobs", "df_resid"):
        assert_allclose(getattr(grouped, name), getattr(written, name), rtol=1e-6, err_msg=name)
    assert_allclose(grouped.fairness.conf_int(), written.fairness.conf_int(), atol=1e-6)
    assert_allclose(grouped.fittedvalues, written.predict(table()), rtol=1e-6)


def test_margins_and_the_audit():
    grouped, written = both(r=0.1)
    assert_allclose(grouped.get_margeff().margeff, written.get_margeff().margeff, rtol=1e-6)
    first, second = (fit.audit(permutations=0) for fit in (grouped, written))
    for table_name in ("overall", "by_group", "gaps"):
        ours, theirs = (getattr(a, table_name).select_dtypes(np.number) for a in (first, second))
        assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8, err_msg=table_name)
