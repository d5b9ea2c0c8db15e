"""The functions that a formula may call, and what the stateful ones learn from weighted rows."""

import inspect
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from formulaic.transforms import TRANSFORMS

from pyfairml.core.types import Array

State = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Categorised:
    """What ``C()`` returns: values to be treated as levels, and how to code them."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


@dataclass(frozen=True, eq=False)
class Quantiles:
    """A request for numpy's quantiles of the repeated, or ``distinct``, values within bounds."""

    shares: Array
    distinct: bool
    low: float = -np.inf
    high: float = np.inf

    def ranks(self, n: float) -> Array:
        """The ranks from 1, among n values, of those below each quantile and then those above."""
        places = self.shares * (n - 1)
        return 1 + np.concatenate([np.floor(places), np.ceil(places)])

    def between(self, ranked: Array, n: float) -> Array:
        """The quantiles, given the values of those ranks."""
        below, above = np.split(ranked, 2)
        return below + (above - below) * (self.shares * (n - 1) % 1)


#: Learning by asking, so that the rows may be anywhere. A lesson yields ``Quantiles``, or a
#: function that gives terms of the values, and is sent the quantiles or the sum of each term.
Lesson: TypeAlias = Generator[Quantiles | Callable[[Array], list[Any]], Any, None]


def _exp10(x: Any) -> Any:
    return np.power(10.0, x)  # formulaic's raises x to the tenth power


#: Every name that a formula knows without the caller's help. ``Q`` is resolved when it is parsed.
NAMESPACE: dict[str, Any] = {
    **{name: value for name, value in TRANSFORMS.items() if name not in ("hashed", "Q")},
    "C": Categorised,
    "exp10": _exp10,
}

_BS, _CR, _CC, _POLY = (TRANSFORMS[name] for name in ("bs", "cr", "cc", "poly"))
_SCALE, _CENTER, _STANDARDIZE = (TRANSFORMS[name] for name in ("scale", "center", "standardize"))
_SIGNATURES = {
    function: inspect.signature(function)
    for function in (_BS, _CR, _CC, _POLY, _SCALE, _CENTER, _STANDARDIZE)
}


def apply_stateful(
    function: Any,
    args: tuple[Any, ...],
    options: dict[str, Any],
    state: State,
    counts: Array | None,
) -> tuple[Any, int]:
    """Call a transform, which fills ``state`` if it is empty, as if row i came ``counts[i]`` times.

    Returns its result, and how many values a spline had to extrapolate to.
    """
    if not is_known(function):
        return function(*args, **options, _state=state), 0
    x, options, extends = bind(function, args, options)
    if not state:
        check_spread(function, x, options)
    if counts is not None and not state:
        function(x, **options, _state=state)
        _answer(relearn(function, options, state), x, counts)
    held = _hold_at_ties(x, options, state) if extends and function is _BS and state else x
    result = function(held, **options, _state=state)
    if not extends:
        return result, 0
    return result, int(np.count_nonzero((x < state["lower_bound"]) | (x > state["upper_bound"])))


def is_known(function: Any) -> bool:
    """Whether a stateful transform is one of those that can learn from sums over the rows."""
    return function in _SIGNATURES


def bind(
    function: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> tuple[Array, dict[str, Any], bool]:
    """A known transform's values, its other arguments by name, and whether it extrapolates."""
    options = dict(_SIGNATURES[function].bind(*args, **options).arguments)
    x = np.asarray(options.pop(next(iter(options))), dtype=np.float64)
    extends = function in (_BS, _CR) and "extrapolation" not in options
    if extends:
        options["extrapolation"] = "extend"
    return x, options, extends


def check_spread(function: Any, x: Array, options: dict[str, Any]) -> None:
    """Refuse to learn from too few distinct values, where rounding noise would be scaled up."""
    needed = 1 if function is _CENTER else 2
    if function is _POLY:
        needed = 1 if options.get("raw") else options.get("degree", 1) + 1
    if function in (_BS, _CR, _CC) and "lower_bound" in options:
        return
    if len(np.unique(x[:1000])) < needed and (found := len(np.unique(x))) < needed:
        raise ValueError(f"it needs {needed} distinct values, and the rows used have {found}")


def _hold_at_ties(x: Array, options: dict[str, Any], state: State) -> Array:
    """Stop at an end where knots pile up, as at a mass of zeros: no polynomial continues it."""
    knots, edge = state["knots"], options.get("degree", 3) + 1
    low = knots[0] if knots[edge] == knots[0] else -np.inf
    high = knots[-1] if knots[-edge - 1] == knots[-1] else np.inf
    return np.clip(x, low, high)


def relearn(function: Any, options: dict[str, Any], state: State, distinct: bool = False) -> Lesson:
    """Replace what a transform learnt from some values by what the repeated rows would teach it.

    The knots of ``cr`` and ``cc`` come from the distinct values, which repeats do not change.
    They are learnt again only if ``distinct`` says that the transform saw but a few of those.
    """
    if function is _BS:
        if options.get("df"):
            ends = () if options["extrapolation"] == "extend" else _bounds(state)
            yield from _knots(state["knots"], options.get("degree", 3) + 1, False, ends)
    elif function is _POLY:
        if state:
            yield from _polynomials(state["alpha"], state["norms2"])
    elif function in (_CR, _CC):
        if distinct and options.get("df"):
            yield from _knots(state["knots"], 1, True, _bounds(state))
        if isinstance(options.get("constraints"), str):
            free = {**state, "constraints": None}
            total, *sums = yield lambda x: [1.0, *function(x, **options, _state=free).values()]
            state["constraints"] = np.array([sums]) / total
    else:
        if options.get("center", True) is True:
            near = state["center"]
            total, excess = yield lambda x: [1.0, x - near]
            state["center"] = near + excess / total
        if function is not _CENTER and options.get("scale", options.get("rescale", True)) is True:
            centre = 0.0 if state["center"] is None else state["center"]
            total, squares = yield lambda x: [1.0, (x - centre) ** 2]
            state["scale"] = np.sqrt(squares / (total - state["ddof"]))


def _bounds(state: State) -> tuple[float, ...]:
    return state["lower_bound"], state["upper_bound"]


def _knots(knots: list[float], edge: int, distinct: bool, ends: tuple[float, ...]) -> Lesson:
    """Put the knots between the first and the last ``edge`` at evenly spaced quantiles."""
    shares = np.linspace(0, 1, len(knots) - 2 * edge + 2)[1:-1]
    if len(shares):
        knots[edge:-edge] = (yield Quantiles(shares, distinct, *ends)).tolist()


def _polynomials(alpha: dict[int, float], norms: dict[int, float]) -> Lesson:
    """The recurrence P[k+1] = (x − alpha[k]) P[k] − norms[k] / norms[k−1] P[k−1]."""

    def squares(x: Array, degree: int, near: float) -> list[Array]:
        previous, current = np.zeros_like(x), np.ones_like(x)
        for k in range(degree):
            step = norms[k] / norms[k - 1] if k else 0.0
            previous, current = current, (x - alpha[k]) * current - step * previous
        return [current**2, (x - near) * current**2]

    for k in range(len(norms)):
        norms[k], excess = yield partial(squares, degree=k, near=alpha.get(k, 0.0))
        if k in alpha:
            alpha[k] += excess / norms[k]


def totals(terms: Callable[[Array], list[Any]], x: Array, counts: Array) -> Array:
    """The answer to a lesson's request for sums."""
    return np.array([counts @ np.broadcast_to(term, x.shape) for term in terms(x)])


def _answer(lesson: Lesson, x: Array, counts: Array) -> None:
    """Take a lesson to its end, on values that are all at hand."""
    answer = None
    with suppress(StopIteration):
        while True:
            asked = lesson.send(answer)
            if isinstance(asked, Quantiles):
                inside = np.flatnonzero((x >= asked.low) & (x <= asked.high))
                order = inside[np.argsort(x[inside])]
                ends = np.cumsum(counts[order])
                answer = asked.between(x[order[ends.searchsorted(asked.ranks(ends[-1]))]], ends[-1])
            else:
                answer = totals(asked, x, counts)
