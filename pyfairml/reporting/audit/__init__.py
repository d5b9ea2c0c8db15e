"""How a model treats groups of rows.

``groups`` reads the attributes, and ``scored`` sets them and the predictions beside the rows. All
else is passes over the ``Scored`` rows, or works on a sample of bounded size.
"""

from pyfairml.reporting.audit.build import Audited, audit
from pyfairml.reporting.audit.options import Options
from pyfairml.reporting.audit.result import Audit

__all__ = ["Audit", "Audited", "Options", "audit"]
