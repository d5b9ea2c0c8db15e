"""How a model treats groups of rows.

``groups`` reads the attributes, and ``scored`` sets them and the predictions beside the rows. All
else is passes over the ``Scored`` rows, or works on a sample of bounded size.
"""

from pyfairml.evaluation.audit.build import Audited, audit
from pyfairml.evaluation.audit.options import Options
from pyfairml.evaluation.audit.result import Audit

__all__ = ["Audit", "Audited", "Options", "audit"]
