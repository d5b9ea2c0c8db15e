"""The types that a saved model may hold, and the history of the format.

Every file that was ever saved must keep loading, so:

- A tag is never changed or reused. Its class may be renamed or moved freely.
- A new type needs one line in ``RECORDS``. A new field needs a default that suits old files.
- To rename or remove a field or a known figure, or to change its meaning, raise ``VERSION`` and
  add a step to ``MIGRATIONS``.
"""

from collections.abc import Callable
from typing import Any

from pyfairml.core import kernels
from pyfairml.core.errors import Note
from pyfairml.data.block import Layout
from pyfairml.data.features import Nystrom, Scaling
from pyfairml.data.linear import Linear
from pyfairml.engines.basis import Basis
from pyfairml.fairness.dependence import Dependence
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Baseline
from pyfairml.families.binomial import Binomial
from pyfairml.families.cox import Cox
from pyfairml.families.gaussian import Gaussian
from pyfairml.families.multinomial import Multinomial
from pyfairml.families.poisson import Poisson
from pyfairml.families.scores import BinaryScore, ClassScores, Outputs
from pyfairml.inference.confidence import Confident
from pyfairml.inference.uncertainty import Uncertainty
from pyfairml.inference.unfairness import UnfairnessError
from pyfairml.models.base import Coefficients, Statistics
from pyfairml.models.facil.dual import Dual
from pyfairml.models.facil.estimator import Facil
from pyfairml.models.facil.fit import KernelFit, LinearKernelFit
from pyfairml.models.facil.primal import Primal
from pyfairml.models.facil.tradeoff import Tradeoff
from pyfairml.models.gaussian_eo import GaussianEO
from pyfairml.models.influence import Pieces
from pyfairml.models.nclm import Nclm, NclmFit
from pyfairml.models.ridge import Ridge, RidgeFit
from pyfairml.models.zafar import Zafar, ZafarFit
from pyfairml.reporting.trained import Training

FORMAT = "pyfairml-model"
VERSION = 1

#: ``MIGRATIONS[v]`` turns the JSON of version v into that of version v + 1.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {}

RECORDS: dict[str, type] = {
    "estimator.confident": Confident,
    "estimator.facil": Facil,
    "estimator.gaussian-eo": GaussianEO,
    "estimator.nclm": Nclm,
    "estimator.ridge": Ridge,
    "estimator.zafar": Zafar,
    "fit.kernel": KernelFit,
    "fit.linear-kernel": LinearKernelFit,
    "fit.nclm": NclmFit,
    "fit.ridge": RidgeFit,
    "fit.zafar": ZafarFit,
    "family.binary-score": BinaryScore,
    "family.binomial": Binomial,
    "family.class-scores": ClassScores,
    "family.cox": Cox,
    "family.gaussian": Gaussian,
    "family.multinomial": Multinomial,
    "family.outputs": Outputs,
    "family.poisson": Poisson,
    "kernel.aware": kernels.Aware,
    "kernel.linear": kernels.Dot,
    "kernel.matern": kernels.Matern,
    "kernel.polynomial": kernels.Polynomial,
    "kernel.rbf": kernels.RBF,
    "facil.dependence": Dependence,
    "facil.dual": Dual,
    "facil.nystrom": Nystrom,
    "facil.primal": Primal,
    "facil.scaling": Scaling,
    "facil.tradeoff": Tradeoff,
    "inference.pieces": Pieces,
    "inference.uncertainty": Uncertainty,
    "inference.unfairness": UnfairnessError,
    "baseline": Baseline,
    "basis": Basis,
    "coefficients": Coefficients,
    "fairness": Fairness,
    "layout": Layout,
    "linear": Linear,
    "note": Note,
    "statistics": Statistics,
    "training": Training,
}

#: The fields that hold training rows, which ``save`` must own up to.
ROW_FIELDS: dict[type, str] = {Dual: "points", Nystrom: "landmarks"}
