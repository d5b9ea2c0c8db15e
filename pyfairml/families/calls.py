"""A statsmodels family as the text of its call, such as ``"Tweedie(Log(), var_power=1.3)"``.

That text is how a saved model, a report and the command name it. It is parsed and never run.
"""

import ast
import math
from typing import Any

from pyfairml.core.errors import InputError

#: The arguments of statsmodels' families and links, which they keep as attributes.
_ARGUMENTS = ("var_power", "eql", "alpha", "power")
_WITHOUT_ARGUMENTS = ("Identity", "Sqrt", "InversePower", "InverseSquared", "Probit", "Cauchy")


def is_statsmodels(family: object) -> bool:
    """Whether this is one of statsmodels' families, or its class."""
    kind = family if isinstance(family, type) else type(family)
    return any(base.__module__ == "statsmodels.genmod.families.family" for base in kind.__mro__)


def write_call(part: Any) -> str:
    """The call that makes a family or a link. Equal ones give equal text."""
    # The links' names in lower case are deprecated subclasses.
    kind = type(part).__mro__[type(part).__name__.islower()]
    if not kind.__module__.startswith("statsmodels.genmod.families."):
        raise InputError(
            f"{kind.__name__} is not one of statsmodels' own families or links, so a model that "
            "used it could not be saved or refitted. Use one from statsmodels.api.families."
        )
    arguments = [write_call(part.link)] if hasattr(part, "link") else []
    for name in () if kind.__name__ in _WITHOUT_ARGUMENTS else _ARGUMENTS:
        if (value := getattr(part, name, False)) is not False and not math.isnan(value):
            arguments.append(f"{name}={value if value is True else float(value)!r}")
    if kind.__name__ == "CDFLink":  # of a distribution in scipy.stats, frozen or not
        law = part.dbn
        shape = [repr(float(value)) for value in getattr(law, "args", ())]
        shape += [f"{name}={float(value)!r}" for name, value in getattr(law, "kwds", {}).items()]
        arguments.append(f"dbn={getattr(law, 'dist', law).name}({', '.join(shape)})")
    return f"{kind.__name__}({', '.join(arguments)})"


def read_call(text: str) -> Any:
    """The family that a call makes. A negative binomial with no ``alpha`` has NaN for it."""
    from scipy import stats
    from statsmodels.genmod.families import family, links

    def made(node: Any, depth: int) -> Any:
        """A family holds a link, and a link may hold a distribution. All else is a number."""
        if depth and not isinstance(node, ast.Call):
            value = ast.literal_eval(node)
            return value if isinstance(value, bool) else float(value)
        name = ast.unparse(node.func).rpartition(".")[2]
        make = getattr((family, links, stats)[depth], name)
        base = (family.Family, links.Link, stats.rv_continuous)[depth]
        if base not in (make if depth < 2 else type(make)).__mro__[1:]:
            raise ValueError(f"{name} is no {base.__name__}")
        keywords = {keyword.arg: made(keyword.value, depth + 1) for keyword in node.keywords}
        if make is family.NegativeBinomial and len(node.args) < 2:
            keywords.setdefault("alpha", math.nan)
        found = make(*(made(argument, depth + 1) for argument in node.args), **keywords)
        if getattr(found, "alpha", 1) <= 0:
            raise ValueError("alpha must be above 0")
        return found

    try:
        return made(ast.parse(text.strip(), mode="eval").body, 0)
    except (SyntaxError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise InputError(
            f"family={text!r} is not a statsmodels family with one of its links "
            f"({type(error).__name__}: {error}). Write it like 'Tweedie(Log(), var_power=1.3)' or "
            "'Binomial(CLogLog())'."
        ) from None
