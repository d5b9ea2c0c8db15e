"""Likelihoods. A new family is one file and one entry in ``FAMILIES``."""

from typing import Any

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, listing
from pyfairml.families.base import Family
from pyfairml.families.binomial import Binomial
from pyfairml.families.cox import Cox
from pyfairml.families.gaussian import Gaussian
from pyfairml.families.multinomial import Multinomial
from pyfairml.families.poisson import Poisson
from pyfairml.families.scores import BinaryScore, ClassScores, Outputs

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Gaussian(), Binomial(), Poisson(), Multinomial(), Cox())
}


def family_from_data(data: Any) -> Family:
    """The family of a saved fit, which may be one that no ``family`` argument names."""
    name, margin = (data["scores"], data["margin"]) if isinstance(data, dict) else (data, 0.0)
    scores = {
        "least squares on numeric": Outputs(),
        "least squares on binary": BinaryScore(margin),
        "least squares on classes": ClassScores(margin),
    }
    return scores.get(name) or find_family(name)


def find_family(family: object) -> Family:
    """The family with this name, or the one that a statsmodels family or its class stands for."""
    kind = family if isinstance(family, type) else type(family)
    if not kind.__module__.startswith("statsmodels."):
        name = family.lower() if isinstance(family, str) else family
        return FAMILIES[check_choice("family", name, FAMILIES)]
    found = FAMILIES.get(kind.__name__.lower())
    if found is None:
        raise InputError(
            f"The {kind.__name__} family is not available. Choose from {listing(FAMILIES)}."
        )
    link = found.link if family is kind else type(getattr(family, "link", None)).__name__.lower()
    if link != found.link:
        raise InputError(
            f"The {found.name} family is fitted with its canonical link, {found.link}, not {link}. "
            f"Pass family={found.name!r}."
        )
    return found
