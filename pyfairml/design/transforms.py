"""The functions that a formula may call, and what the stateful ones learn from weighted rows."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from pyfairml.core.types import Array
from pyfairml.rows.block import Block
from pyfairml.rows.quantiles import distinct, ranked
from pyfairml.rows.rows import Rows

State = dict[str, Any]

_EXAMPLES = 256


@dataclass(frozen=True, eq=False)
class Categorised:
    """What ``C()`` returns: values to be treated as levels, and how to code them."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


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
#: The transforms that can learn from sums and quantiles over the rows.
SIGNATURES = {
    function: inspect.signature(function)
    for function in (_BS, _CR, _CC, _POLY, _SCALE, _CENTER, _STANDARDIZE)
}


def apply_stateful(
    function: Any, args: tuple[Any, ...], options: dict[str, Any], state: State
) -> tuple[Any, int]:
    """A transform's result, and how many values a spline had to extrapolate to.

    One that ``learn_state`` does not serve fills an empty ``state`` from these rows.
    """
    if function not in SIGNATURES:
        return function(*args, **options, _state=state), 0
    x, options, extends = bind(function, *args, **options)
    held = _hold_at_ties(x, options, state) if extends and function is _BS and state else x
    result = function(held, **options, _state=state)
    if not extends:
        return result, 0
    return result, int(np.count_nonzero((x < state["lower_bound"]) | (x > state["upper_bound"])))


def bind(function: Any, /, *args: Any, **options: Any) -> tuple[Array, dict[str, Any], bool]:
    """A known transform's values, its other arguments by name, and whether it extrapolates."""
    options = dict(SIGNATURES[function].bind(*args, **options).arguments)
    x = np.asarray(options.pop(next(iter(options))), dtype=np.float64)
    extends = function in (_BS, _CR) and "extrapolation" not in options
    if extends:
        options["extrapolation"] = "extend"
    return x, options, extends


def _check_spread(function: Any, x: Array, options: dict[str, Any]) -> None:
    """Refuse to learn from too few distinct values, where rounding noise would be scaled up."""
    needed = 1 if function is _CENTER else 2
    if function is _POLY:
        needed = 1 if options.get("raw") else options.get("degree", 1) + 1
    if function in (_BS, _CR, _CC) and "lower_bound" in options:
        return
    if len(x) < min(needed, _EXAMPLES):
        raise ValueError(f"it needs {needed} distinct values, and the rows used have {len(x)}")


def _hold_at_ties(x: Array, options: dict[str, Any], state: State) -> Array:
    """Stop at an end where knots pile up, as at a mass of zeros: no polynomial continues it."""
    knots, edge = state["knots"], options.get("degree", 3) + 1
    low = knots[0] if knots[edge] == knots[0] else -np.inf
    high = knots[-1] if knots[-edge - 1] == knots[-1] else np.inf
    return np.clip(x, low, high)


def learn_state(function: Any, options: dict[str, Any], rows: Rows) -> State:
    """What a known transform would learn from the y of these rows, each repeated by its weight.

    The transform makes a state from a few of the values. Its knots, centres and scales are then
    replaced by those of all the rows, from sums and quantiles.
    """
    state: State = {}
    few = np.unique(_examples(np.concatenate([[], *rows.each(lambda b: _examples(b.y[:, 0]))])))
    _check_spread(function, few, options)
    function(few, **options, _state=state)

    def sums(terms: Callable[[Array], list[Any]]) -> Array:
        def of_block(block: Block) -> Array:
            x = block.y[:, 0]
            return np.array([block.weights @ np.broadcast_to(t, x.shape) for t in terms(x)])

        return rows.sum(of_block)

    if function is _BS:
        if options.get("df"):
            ends = () if options["extrapolation"] == "extend" else _bounds(state)
            _place_knots(rows, state["knots"], options.get("degree", 3) + 1, *ends)
    elif function is _POLY:
        alpha, norms = state.get("alpha", {}), state.get("norms2", {})
        for k in range(len(norms)):
            norms[k], excess = sums(partial(_polynomial_squares, dict(alpha), dict(norms), k))
            if k in alpha:
                alpha[k] += excess / norms[k]
    elif function in (_CR, _CC):
        if options.get("df") and len(few) >= _EXAMPLES:  # its knots come from the distinct values
            _place_knots(distinct(rows, lambda b: b.y[:, 0]), state["knots"], 1, *_bounds(state))
        if isinstance(options.get("constraints"), str):
            free = {**state, "constraints": None}
            total, *found = sums(lambda x: [1.0, *function(x, **options, _state=free).values()])
            state["constraints"] = np.array([found]) / total
    else:
        if options.get("center", True) is True:
            near = state["center"]
            total, excess = sums(lambda x: [1.0, x - near])
            state["center"] = near + excess / total
        if function is not _CENTER and options.get("scale", options.get("rescale", True)) is True:
            centre = 0.0 if state["center"] is None else state["center"]
            total, squares = sums(lambda x: [1.0, (x - centre) ** 2])
            state["scale"] = np.sqrt(squares / (total - state["ddof"]))
    return state


def _examples(values: Array) -> Array:
    """All the distinct values if they are few; else the least, the greatest and enough others."""
    found = pd.unique(values[:: max(len(values) // (4 * _EXAMPLES), 1)])
    if len(found) < _EXAMPLES:
        found = pd.unique(values)
    if len(found) <= _EXAMPLES:
        return np.append(found, [values.min(), values.max()] if len(found) else [])
    spread = np.sort(found)[np.linspace(0, len(found) - 1, _EXAMPLES).astype(np.intp)]
    return np.append(spread, [values.min(), values.max()])


def _bounds(state: State) -> tuple[float, ...]:
    return state["lower_bound"], state["upper_bound"]


def _place_knots(
    rows: Rows, knots: list[float], edge: int, low: float = -np.inf, high: float = np.inf
) -> None:
    """Put the knots between the first and the last ``edge`` at numpy's evenly spaced quantiles."""
    shares = np.linspace(0, 1, len(knots) - 2 * edge + 2)[1:-1]
    if not len(shares):
        return

    def ranks(total: float) -> Array:
        places = shares * (round(total) - 1)
        return 1 + np.concatenate([np.floor(places), np.ceil(places)])

    def inside(block: Block) -> Array:
        return np.where((block.y >= low) & (block.y <= high), block.y, np.nan)[:, 0]

    found, total = ranked(rows, inside, ranks)
    below, above = np.split(found, 2)
    knots[edge:-edge] = (below + (above - below) * (shares * (round(total) - 1) % 1)).tolist()


def _polynomial_squares(
    alpha: dict[int, float], norms: dict[int, float], degree: int, x: Array
) -> list[Array]:
    """P² and (x − alpha) P², by P[k+1] = (x − alpha[k]) P[k] − norms[k] / norms[k−1] P[k−1]."""
    previous, current = np.zeros_like(x), np.ones_like(x)
    for k in range(degree):
        step = norms[k] / norms[k - 1] if k else 0.0
        previous, current = current, (x - alpha[k]) * current - step * previous
    return [current**2, (x - alpha.get(degree, 0.0)) * current**2]
