"""Type aliases shared by every layer."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

#: What a model needs its response to be. ``"any"`` leaves the choice to the data: one or more
#: numeric columns, two labels (``"binary"``) or more (``"classes"``).
ResponseKind: TypeAlias = Literal["numeric", "count", "binary", "classes", "survival", "any"]
