"""A time to an event, which may be censored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.types import Array, Indices
from pyfairml.responses.base import LeftSide, Observed, Response, T, refuse_rows
from pyfairml.responses.numeric import require_numbers

_STATUSES = {"0": 0, "1": 1, "2": 2, "false": 0, "true": 1}
# R's names for the arguments of Surv, in the forms with and without a start.
_ARGUMENTS = {2: ("time", "event"), 3: ("time", "time2", "event")}
_PARTS = {2: ("time", "event"), 3: ("start", "time", "event")}


@dataclass(frozen=True)
class Survival(Response):
    """Follow-up over (start, time], which ends in the event or is censored.

    The columns of y are the time and a 0/1 event, then whichever of the start, the person's share
    and the stratum the rows have. The methods of those names read them.

    Attributes:
        censored: The status that means no event: 0, or 1 under R's coding of 1 and 2.
        has_start: Whether rows enter after a start of their own.
        has_persons: Whether a person may have several rows.
        strata: The label of each stratum, if each has a baseline hazard of its own.
    """

    quantity = "hazard ratio"

    censored: int | None = None
    has_start: bool = False
    has_persons: bool = False
    strata: tuple[str, ...] = ()

    def read(self, left: LeftSide[T]) -> tuple[Response, dict[str, T]]:
        if left.function != "Surv":
            raise InputError(
                f"A Cox model needs a time and a status, not {left.label!r}. Write the formula as "
                '"Surv(time, status) ~ ...".'
            )
        count = len(left.arguments) + len(left.keywords)
        names = _ARGUMENTS.get(count, ())
        given = dict(zip(names, left.arguments, strict=False)) | dict(left.keywords)
        if not names or set(given) != set(names):
            raise InputError(
                "Surv takes a time and a status, as in Surv(time, status), or with entry times "
                f"Surv(start, stop, status), not {left.label!r}. Left and interval censoring are "
                "not supported."
            )
        parts = {part: given[name] for part, name in zip(_PARTS[count], names, strict=True)}
        return replace(self, label=left.label, has_start=count == 3), parts

    def is_discrete(self, part: str) -> bool:
        return part == "event"

    def learn(self, parts: Mapping[str, Observed]) -> Response:
        for name in parts.keys() - {"event"}:
            require_numbers(parts[name], "Give the time as a number, such as a count of days.")
        status = parts["event"]
        found = set(map(_status, status.values))
        if not (found <= {0, 1} or found <= {1, 2}):
            raise InputError(
                f"The status {status.label!r} has the values {listing(status.values)}. It must be "
                "0/1 or false/true, or 1/2 with 2 for an event. Otherwise say which value is the "
                f"event, by writing {status.label} == VALUE as the status, with the value that "
                "means that the event happened."
            )
        names = [parts[name].label for name in ("time", "event", "start") if name in parts]
        names += ["share"] * self.has_persons
        # Rows that are all 1 keep the coding of the table that they were taken from.
        censored = int(2 in found) if self.censored is None else self.censored
        return replace(self, names=tuple(names), censored=censored, strata=())

    def with_strata(self, strata: tuple[str, ...]) -> "Survival":
        """The same response, in strata of these labels."""
        return replace(self, names=(*self.names, "stratum"), strata=strata)

    def check(self, parts: Mapping[str, Observed]) -> list[Note]:
        if set(map(_status, parts["event"].values)) == {self.censored}:
            raise InputError(
                f"{self.label!r} has no events: every row is censored. The status must be 1 or "
                "true for an event (or 2, if 1 means censored)."
            )
        return []

    def encode(self, parts: Mapping[str, Array], index: pd.Index) -> Array:
        time, censored = parts["time"], self.censored or 0
        event = parts["event"] - censored
        fault = f"The status {self.names[1]!r} is neither {censored} nor {censored + 1}"
        remedy = f"Code it as in training: {censored} if censored, and {censored + 1} for an event."
        refuse_rows((event != 0) & (event != 1), fault, parts["event"], index, remedy)
        if self.has_start:
            fault = f"The time {self.names[0]!r} is not after its start {self.names[2]!r}"
            remedy = "A row is at risk only after its start. Correct the times."
            refuse_rows(time <= parts["start"], fault, time, index, remedy)
        else:
            refuse_rows(time < 0, f"The time {self.names[0]!r} is negative", time, index)
        further = [parts[name] for name in ("start", "share", "stratum") if name in parts]
        return np.column_stack([time, event, *further])

    @property
    def target(self) -> str:
        return f"the hazard of the event in {self.label}: the rate at which it occurs over time"

    @property
    def event_label(self) -> str:
        return f"{self.names[1]} = 2" if self.censored else self.names[1]

    @property
    def outputs(self) -> tuple[Any, ...]:
        return self.names[:1]

    @property
    def time_columns(self) -> list[int]:
        return [0, 2] if self.has_start else [0]

    def events(self, y: Array) -> Array:
        return y[:, 1:2]

    def categories(self, y: Array) -> Indices:
        return y[:, 1].astype(np.intp)

    def time(self, y: Array) -> Array:
        """When each row's follow-up ends."""
        return y[:, 0]

    def event(self, y: Array) -> Array:
        """1 where it ends in the event, and 0 where it is censored."""
        return y[:, 1]

    def start(self, y: Array) -> Array | None:
        """The time after which each row is at risk, if rows have one."""
        return y[:, 2] if self.has_start else None

    def stratum(self, y: Array) -> Indices | None:
        """Each row's position in ``strata``, if there are any."""
        return y[:, -1].astype(np.intp) if self.strata else None

    def case_weights(self, y: Array, weights: Array) -> Array:
        """The weights of the likelihood, from a block's own.

        In a block, a person's rows share that person's weight by their lengths, so that means,
        the first stage and the bound count each person once. In a risk set, a row has it all.
        """
        return weights / y[:, 2 + self.has_start] if self.has_persons else weights

    def order(self, y: Array) -> Any:
        """A key that sorts rows by stratum, and within each from the latest time to the first."""
        return y[:, -1] - 1j * y[:, 0] if self.strata else -y[:, 0]


def _status(value: Any) -> int:
    """A status as 0, 1 or 2, whether it is a number, a boolean or text; −1 for anything else."""
    return _STATUSES.get(str(value).strip().lower().removesuffix(".0"), -1)
