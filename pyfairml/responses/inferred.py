"""A response whose type is left to the formula and the data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pyfairml.responses.base import LeftSide, Observed, Response, T
from pyfairml.responses.classes import Binary, Classes
from pyfairml.responses.numeric import Numeric
from pyfairml.responses.survival import Survival


@dataclass(frozen=True)
class Inferred(Numeric):
    """Binary if it is 0/1, boolean or two labels; classes if more labels; otherwise numbers.

    Attributes:
        survival: Whether ``Surv(time, status)`` is allowed too.
    """

    survival: bool = False

    def read(self, left: LeftSide[T]) -> tuple[Response, dict[str, T]]:
        if left.function == "cbind":
            return Binary().read(left)
        if left.function == "Surv":
            return Survival().read(left) if self.survival else super().read(left)
        if len(left.arguments) == 1:
            return replace(self, label=left.label), {"value": left.arguments[0]}
        return Numeric(left.label), {f"value {k}": a for k, a in enumerate(left.arguments, 1)}

    def learn(self, parts: Mapping[str, Observed]) -> Response:
        part = parts["value"]
        if part.is_numeric:
            is_binary = set(part.values) <= {0, 1}
            return (Binary if is_binary else Numeric)(self.label).learn(parts)
        return (Binary if len(part.values) == 2 else Classes)(self.label).learn(parts)
