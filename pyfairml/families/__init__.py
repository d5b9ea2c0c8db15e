"""Likelihoods. A new family is one class and one entry in ``FAMILIES``."""

from typing import Any

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.families.base import Family
from pyfairml.families.binomial import Binomial
from pyfairml.families.calls import is_statsmodels, read_call, write_call
from pyfairml.families.cox import Cox
from pyfairml.families.gaussian import BinaryScore, ClassScores, Gaussian, Outputs
from pyfairml.families.glm import Glm, NegativeBinomial
from pyfairml.families.multinomial import Multinomial
from pyfairml.families.poisson import Poisson

#: Each family by name. Those of statsmodels are calls, so that only their fits import it.
FAMILIES: dict[str, Family | str] = {
    "gaussian": Gaussian(),
    "binomial": Binomial(),
    "poisson": Poisson(),
    "multinomial": Multinomial(),
    "cox": Cox(),
    "gamma": "Gamma(Log())",
    "tweedie": "Tweedie(Log(), var_power=1.5)",
    "negative-binomial": "NegativeBinomial(Log())",
    "probit": "Binomial(Probit())",
}
_OWN = {
    "Gaussian(Identity())": Gaussian(),
    "Binomial(Logit())": Binomial(),
    "Poisson(Log())": Poisson(),
    "Cox(efron=True)": Cox(efron=True),
}


def find_family(family: Any, ties: object = None) -> Family:
    """The family that a name, a statsmodels family, its class or the text of its call stands for.

    ``ties`` is the rule for tied times in a Cox model.
    """
    if is_statsmodels(family):
        family = f"{family.__name__}()" if isinstance(family, type) else write_call(family)
    elif not (isinstance(family, str) and "(" in family):
        name = family.lower() if isinstance(family, str) else family
        family = FAMILIES[check_choice("family", name, FAMILIES)]
    if isinstance(family, str):
        call = family if family in _OWN else write_call(read_call(family))
        is_estimated = call.startswith("NegativeBinomial") and call.endswith("))")
        family = _OWN.get(call) or (NegativeBinomial if is_estimated else Glm)(call)
    if ties is None or check_choice("ties", ties, ("breslow", "efron")) == "breslow":
        return family
    if not isinstance(family, Cox):
        raise InputError(f"ties is for family='cox', not {family.name!r}. Leave it out.")
    return Cox(efron=True)


def family_from_data(name: str) -> Family:
    """The family of a saved fit, which may be one that no ``family`` argument names."""
    scores = Outputs(), BinaryScore(), ClassScores(), BinaryScore(0.0), ClassScores(0.0)
    return {family.to_data(): family for family in scores}.get(name) or find_family(name)
