"""The types that a saved model may hold.

A file names a type by its tag, which is never changed or reused, so a class may be renamed or moved
freely. A new type needs one line in ``RECORDS``. To change a type's fields, see ``migrations``.
"""

from pyfairml.core.errors import Note
from pyfairml.engines.basis import Basis
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Baseline
from pyfairml.families.binomial import Binomial
from pyfairml.families.cox import Cox
from pyfairml.families.gaussian import Gaussian
from pyfairml.families.multinomial import Multinomial
from pyfairml.families.poisson import Poisson
from pyfairml.families.scores import BinaryScore, ClassScores, Outputs
from pyfairml.fitted.model import Training
from pyfairml.inference.confidence import Confident
from pyfairml.inference.estimator import Coefficients, Statistics
from pyfairml.inference.influence import Pieces
from pyfairml.inference.uncertainty import Uncertainty
from pyfairml.inference.unfairness import UnfairnessError
from pyfairml.models.facil import kernels
from pyfairml.models.facil.dependence import Dependence
from pyfairml.models.facil.dual import Dual
from pyfairml.models.facil.estimator import Facil
from pyfairml.models.facil.features import Nystrom, Scaling
from pyfairml.models.facil.fit import KernelFit, LinearKernelFit
from pyfairml.models.facil.gaussian_eo import GaussianEO
from pyfairml.models.facil.primal import Primal
from pyfairml.models.facil.tradeoff import Tradeoff
from pyfairml.models.nclm.estimator import Nclm, NclmFit
from pyfairml.models.ridge.estimator import Ridge, RidgeFit
from pyfairml.models.zafar.estimator import Zafar, ZafarFit
from pyfairml.rows.block import Layout
from pyfairml.rows.linear import Linear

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

#: Cached properties that are stored like fields, because other stored numbers depend on them. A
#: kernel's covariance is in the coordinates of its basis, whose order rounding can decide.
STORED_PROPERTIES: dict[type, tuple[str, ...]] = {KernelFit: ("basis",)}

#: The fields that hold training rows, which ``save`` must own up to.
ROW_FIELDS: dict[type, str] = {Dual: "points", Nystrom: "landmarks"}
