"""An old name."""

from pyfairml.design.variable import Variable

missing_cells = Variable.missing
