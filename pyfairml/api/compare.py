"""``compare``."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from pyfairml.core.arguments import check_choice, check_count, check_flag, check_level
from pyfairml.core.errors import InputError
from pyfairml.display.compare import ESTIMATES, Style
from pyfairml.results import Results
from pyfairml.results.comparison import Comparison

_STARS = (0.1, 0.05, 0.01)


def compare(
    models: Iterable[Results] | Mapping[str, Results],
    names: Sequence[str] | None = None,
    *,
    estimates: Literal["params", "raw_params", "ratios", "margeff"] = "params",
    raw: bool = False,
    errors: Literal["se", "ci"] | None = "se",
    stars: bool | Sequence[float] = True,
    terms: Sequence[str] | Mapping[str, str] | None = None,
    decimals: int = 3,
    alpha: float = 0.05,
    title: str = "Fair regression models",
) -> Comparison:
    """A regression table with one column for each model: estimates, fairness and fit.

    Print it, or use ``as_text``, ``as_html``, ``as_latex``, ``as_markdown`` or ``as_csv``.
    ``plot()`` draws the estimates with their intervals, and ``tidy()`` gives the numbers.

    Args:
        models: Fitted models of any kinds: a list, or a dict from names to models.
        names: The heading of each column. By default the dict's keys, or (1), (2) and so on.
        estimates: The coefficients; those on the original columns; odds, rate or hazard ratios;
            or average marginal effects, which a kernel fit shows in place of ``"params"`` too.
        raw: Whether coefficients or ratios are those on the original columns, where a sensitive
            one is the effect at equal predictors.
        errors: What stands under an estimate: its standard error, its interval, or nothing.
        stars: The p-values below which an estimate gets one star, two and so on. ``True`` means
            0.1, 0.05 and 0.01, as in statsmodels.
        terms: The terms to show, in order, or a dict from them to their labels. A factor's name
            stands for all its levels.
        decimals: The number of decimals.
        alpha: The intervals have level 1 − alpha.
        title: The heading, which is the caption in LaTeX.
    """
    shown = check_choice("estimates", estimates, ESTIMATES)
    if check_flag("raw", raw) and shown in ("params", "ratios"):
        shown = f"raw_{shown}"
    style = Style(
        shown,
        None if errors is None else check_choice("errors", errors, ("se", "ci")),
        _levels(stars),
        check_count("decimals", decimals, 0),
        check_level("alpha", alpha),
        terms,
        str(title),
    )
    return Comparison.of({name: res._model for name, res in _named(models, names).items()}, style)


def _levels(stars: bool | Sequence[float]) -> tuple[float, ...]:
    if not isinstance(stars, Iterable):
        if stars not in (True, False, None):
            raise InputError(f"stars must be True, False or a list of levels, not {stars!r}.")
        return _STARS if stars else ()
    return tuple(sorted({check_level("Each of stars", level) for level in stars}, reverse=True))


def _named(
    models: Iterable[Results] | Mapping[str, Results], names: Sequence[str] | None
) -> dict[str, Results]:
    if isinstance(models, Mapping):
        return _named(models.values(), list(models) if names is None else names)
    found = list(models) if isinstance(models, Iterable) else [models]
    if not found or not all(isinstance(model, Results) for model in found):
        raise InputError("compare needs a list of fitted models, as in compare([res1, res2]).")
    if names is None:
        names = [f"({k})" for k in range(1, len(found) + 1)]
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InputError(
            "Give the models in one list, and names as another: compare([a, b], names)."
        )
    labels = [str(name) for name in names]
    if len(labels) != len(found) or len(set(labels)) != len(labels):
        raise InputError(f"names must give each of the {len(found)} models a name of its own.")
    return dict(zip(labels, found, strict=True))
