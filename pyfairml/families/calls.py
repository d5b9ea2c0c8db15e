"""A statsmodels family as the text of its call, such as ``"Tweedie(Log(), var_power=1.3)"``.

That text is how a saved model, a report and the command name it. It is parsed and never run.
"""

import ast
import math
from typing import Any

from pyfairml.core.errors import InputError

#: The arguments of statsmodels' families and links, which they keep as attributes.
_ARGUMENTS = ("var_power", "eql", "alpha", "power", "dbn")
_WITHOUT_ARGUMENTS = ("Identity", "Sqrt", "InversePower", "InverseSquared", "Probit", "Cauchy")


def is_statsmodels(family: object) -> bool:
    """Whether this is one of statsmodels' families, or its class."""
    kind = family if isinstance(family, type) else type(family)
    return any(base.__module__ == "statsmodels.genmod.families.family" for base in kind.__mro__)


def write_call(part: Any) -> str:
    """The call that makes a family or a link. Equal ones give equal text."""
    # The links' names in lower case are deprecated subclasses.
    kind = type(part).__mro__[type(part).__name__.islower()]
    if kind is not _classes().get(kind.__name__) and kind is not _links().get(kind.__name__):
        raise InputError(
            f"{kind.__name__} is not one of statsmodels' own families or links, so a model that "
            "used it could not be saved or refitted. Use one from statsmodels.api.families."
        )
    arguments = [write_call(part.link)] if hasattr(part, "link") else []
    for name in () if kind.__name__ in _WITHOUT_ARGUMENTS else _ARGUMENTS:
        value = getattr(part, name, False)
        if name == "dbn" and value:
            arguments.append(f"dbn={_distribution_call(value)}")
        elif value is not False and not math.isnan(value):
            arguments.append(f"{name}={value if value is True else float(value)!r}")
    return f"{kind.__name__}({', '.join(arguments)})"


def _distribution_call(law: Any) -> str:
    """A distribution of scipy.stats, frozen or not."""
    arguments = [repr(float(value)) for value in getattr(law, "args", ())]
    arguments += [f"{name}={float(value)!r}" for name, value in getattr(law, "kwds", {}).items()]
    return f"{getattr(law, 'dist', law).name}({', '.join(arguments)})"


def read_call(text: str) -> Any:
    """The family that a call makes. A negative binomial with no ``alpha`` has NaN for it."""
    try:
        return _made(ast.parse(text.strip(), mode="eval").body, _classes())
    except (SyntaxError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(
            f"family={text!r} is not a statsmodels family with one of its links "
            f"({type(error).__name__}: {error}). Write it like 'Tweedie(Log(), var_power=1.3)' or "
            "'Binomial(CLogLog())'."
        ) from None


def _made(node: Any, known: dict[str, Any]) -> Any:
    name = ast.unparse(node.func).rpartition(".")[2]
    make, is_family = known[name], known[name] in _classes().values()

    def value(argument: Any) -> Any:
        if isinstance(argument, ast.Call):
            return _made(argument, _links() if is_family else _distributions())
        return argument.value if ast.unparse(argument) in ("True", "False") else _number(argument)

    keywords = {keyword.arg: value(keyword.value) for keyword in node.keywords}
    if is_family and name == "NegativeBinomial" and len(node.args) < 2:
        keywords.setdefault("alpha", math.nan)
    if keywords.get("alpha", 1) <= 0:
        raise ValueError("alpha must be above 0")
    return make(*map(value, node.args), **keywords)


def _number(node: ast.expr) -> float:
    return float(ast.literal_eval(node))


def _subclasses(module: Any, base: type) -> dict[str, Any]:
    found = vars(module).items()
    return {k: v for k, v in found if isinstance(v, type) and issubclass(v, base) and v is not base}


def _classes() -> dict[str, Any]:
    from statsmodels.genmod.families import family

    return _subclasses(family, family.Family)


def _links() -> dict[str, Any]:
    from statsmodels.genmod.families import links

    return _subclasses(links, links.Link)


def _distributions() -> dict[str, Any]:
    from scipy import stats

    return {k: v for k, v in vars(stats).items() if isinstance(v, stats.rv_continuous)}
