"""The functions that a formula may call, and what the stateful ones learn from weighted rows."""

import inspect
from dataclasses import dataclass
from typing import Any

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
    if function not in _SIGNATURES:
        return function(*args, **options, _state=state), 0
    options = dict(_SIGNATURES[function].bind(*args, **options).arguments)
    x = np.asarray(options.pop(next(iter(options))), dtype=np.float64)
    extends = function in (_BS, _CR) and "extrapolation" not in options
    if extends:
        options["extrapolation"] = "extend"
    if not state:
        _check_spread(function, x, options)
    if counts is not None and not state:
        function(x, **options, _state=state)
        _reweigh(function, x, options, state, counts)
    held = _hold_at_ties(x, options, state) if extends and function is _BS and state else x
    result = function(held, **options, _state=state)
    if not extends:
        return result, 0
    return result, int(np.count_nonzero((x < state["lower_bound"]) | (x > state["upper_bound"])))


def _check_spread(function: Any, x: Array, options: dict[str, Any]) -> None:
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


def _reweigh(function: Any, x: Array, options: dict[str, Any], state: State, counts: Array) -> None:
    """Replace what a transform learnt from the rows by what their repeats would teach it."""
    if function is _BS:
        if options.get("df"):
            _reweigh_knots(x, options, state, counts)
    elif function is _POLY:
        if state:
            _reweigh_polynomials(x, state, counts)
    elif function in (_CR, _CC):  # their knots come from the distinct values, which are the same
        if isinstance(options.get("constraints"), str):
            free = function(x, **options, _state={**state, "constraints": None})
            state["constraints"] = np.array([[counts @ v / counts.sum() for v in free.values()]])
    else:
        if options.get("center", True) is True:
            state["center"] = counts @ x / counts.sum()
        if function is not _CENTER and options.get("scale", options.get("rescale", True)) is True:
            centred = x if state["center"] is None else x - state["center"]
            state["scale"] = np.sqrt(counts @ centred**2 / (counts.sum() - state["ddof"]))


def _reweigh_knots(x: Array, options: dict[str, Any], state: State, counts: Array) -> None:
    if options["extrapolation"] != "extend":
        inside = (x >= state["lower_bound"]) & (x <= state["upper_bound"])
        x, counts = x[inside], counts[inside]
    edge = options.get("degree", 3) + 1
    order = np.argsort(x)
    ends = np.cumsum(counts[order])
    places = np.linspace(0, 1, len(state["knots"]) - 2 * edge + 2)[1:-1] * (ends[-1] - 1)
    below, above = (x[order[ends.searchsorted(f(places), "right")]] for f in (np.floor, np.ceil))
    state["knots"][edge:-edge] = (below + (above - below) * (places % 1)).tolist()


def _reweigh_polynomials(x: Array, state: State, counts: Array) -> None:
    """The recurrence P[k+1] = (x − alpha[k]) P[k] − norms2[k] / norms2[k−1] P[k−1]."""
    alpha, norms = state["alpha"], state["norms2"]
    previous, current = np.zeros_like(x), np.ones_like(x)
    for k in range(len(norms)):
        norms[k] = counts @ current**2
        if k in alpha:
            alpha[k] = counts @ (x * current**2) / norms[k]
            step = norms[k] / norms[k - 1] if k else 0.0
            previous, current = current, (x - alpha[k]) * current - step * previous
