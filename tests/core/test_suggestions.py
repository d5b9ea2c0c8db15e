"""A message guesses what was meant only when the guess is good."""

import pytest

import pyfairml as pf
from tests.simulate import simulate

TABLE = simulate(60).rename(columns={"sex": "female", "count": "expo"})


def refusal(**changes):
    with pytest.raises(pf.InputError) as caught:
        pf.frrm("y ~ x1", TABLE, **{"sensitive": "age", "r": 0.1, **changes})
    return str(caught.value)


@pytest.mark.parametrize(
    ("changes", "meant"),
    [
        ({"wieghts": "x2"}, "weights"),
        ({"lamda": 1}, "lambda_"),
        ({"sensitive": "AGE"}, "age"),
        ({"weight_type": "freq"}, "frequency"),
    ],
)
def test_a_slip_is_recognised(changes, meant):
    assert f"Did you mean {meant!r}" in refusal(**changes)


@pytest.mark.parametrize(
    "changes",
    [{"strata": "region"}, {"sensitive": "sex"}, {"sensitive": "male"}, {"sensitive": "x3"}],
)
def test_another_word_is_not_guessed_at(changes):
    assert "Did you mean" not in refusal(**changes)
