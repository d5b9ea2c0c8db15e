"""Penalised fitting. A new engine is one file and one entry in ``ENGINES``."""

from collections.abc import Callable

from pyfairml.engines.base import Engine
from pyfairml.engines.glmnet import Glmnet
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Problem


def _automatic(problem: Problem) -> Engine:
    return Newton()


#: Makes the engine of each name for a problem.
ENGINES: dict[str, Callable[[Problem], Engine]] = {
    "auto": _automatic,
    "glmnet": lambda _: Glmnet(),
    "newton": lambda _: Newton(),
}
