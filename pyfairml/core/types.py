"""Type aliases shared by every layer."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

#: The key in a table's ``attrs`` of the options with which it was read from a file.
READING = "pyfairml.reading"
