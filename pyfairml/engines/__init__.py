"""Penalised fitting. A new engine is one file and one entry in ``ENGINES``."""

from collections.abc import Callable

from pyfairml.engines.base import Engine
from pyfairml.engines.glmnet import Glmnet
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Problem

# From this many rows on, Newton is at least twice as fast at any work: see benchmarks/engines.py.
_MANY_ROWS = 10_000


def _automatic(problem: Problem, searches: bool) -> Engine:
    """glmnet, unless Newton is twice as fast: in a search, in least squares, or on many rows."""
    rows = problem.rows
    is_small = rows.in_memory and rows.layout.n_rows < _MANY_ROWS
    if searches or problem.family.quadratic or not is_small:
        return Newton()
    return Glmnet(fall_back=True)


#: Makes the engine of each name, given the problem and whether λ_r is to be searched for.
ENGINES: dict[str, Callable[[Problem, bool], Engine]] = {
    "auto": _automatic,
    "glmnet": lambda *_: Glmnet(),
    "newton": lambda *_: Newton(),
}
