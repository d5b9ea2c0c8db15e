"""Penalised fitting. A new engine is one file and one entry in ``ENGINES``."""

from pyfairml.engines.base import Engine
from pyfairml.engines.glmnet import Glmnet
from pyfairml.engines.newton import Newton

#: Newton is the default because it is the faster at every size: see benchmarks/engines.py.
ENGINES: dict[str, type[Engine]] = {"auto": Newton, "glmnet": Glmnet, "newton": Newton}
