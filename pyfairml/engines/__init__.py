"""Penalised fitting. A new engine extends ``Newton``, and has an entry in ``ENGINES``."""

from pyfairml.engines.glmnet import Glmnet
from pyfairml.engines.newton import Newton

#: Newton is the default because it is the faster at every size: see benchmarks/engines.py.
ENGINES: dict[str, type[Newton]] = {"auto": Newton, "glmnet": Glmnet, "newton": Newton}
