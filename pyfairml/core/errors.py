"""The errors and warnings that users see."""

import difflib
import os
import re
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class FairModelError(ValueError):
    """The base of every error that pyfairml raises."""


class InputError(FairModelError):
    """The data or an argument cannot be used as given."""


class InfeasibleError(FairModelError):
    """No model meets the bound. ``lowest`` is the least unfairness within reach."""

    def __init__(self, message: str, lowest: float = float("nan")) -> None:
        super().__init__(message)
        self.lowest = lowest


class ConvergenceError(FairModelError):
    """A solver stopped before it reached the optimum."""


class UnavailableError(FairModelError, AttributeError):
    """A member has no meaning for this model. ``hasattr`` is false for such a property."""


class FairModelWarning(UserWarning):
    """The base of every warning that pyfairml gives."""


@dataclass(frozen=True)
class Note:
    """Something the user should know, shown under the summary.

    Inner code returns notes instead of warning, so that a search, a path or a bootstrap can fit
    many times and still warn once.

    Attributes:
        finding: What was found, in words that a reviewer can read in a report.
        warn: Whether it is also raised as a warning.
        advice: What the analyst can do about it. It may name arguments, so a report leaves it out.
    """

    finding: str
    warn: bool = True
    advice: str = ""

    @property
    def text(self) -> str:
        """The finding and the advice."""
        return f"{self.finding} {self.advice}".rstrip()


def announce(notes: Iterable[Note]) -> None:
    """Raise each distinct warning once, pointing at the user's own line."""
    for text in dict.fromkeys(note.text for note in notes if note.warn):
        depth = sum(1 for _ in _frames_to_caller())
        warnings.warn(text, FairModelWarning, stacklevel=depth)


def _frames_to_caller() -> Iterable[FrameType]:
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        yield frame
        if not frame.f_code.co_filename.startswith(_PACKAGE) and not _is_relay(frame):
            return
        frame = frame.f_back


def _is_relay(frame: FrameType) -> bool:
    """Whether a frame only passes a call on, as a cached property's does."""
    return frame.f_globals.get("__name__") in ("functools", "contextlib")


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return " Did you mean 'x'?" if a name looks like a slip for one known name, or nothing.

    A slip keeps the first letter. It is another case or punctuation, a shortened name, letters in
    another order, or a name that is at least 80% the same.
    """
    typed = _letters(name)

    def closeness(option: str) -> float:
        meant = _letters(option)
        if typed == meant:
            return 2.0
        if len(typed) < 3 or typed[0] != meant[:1]:
            return 0.0
        is_slip = sorted(typed) == sorted(meant) or meant.startswith(typed.removesuffix("s"))
        return max(difflib.SequenceMatcher(None, typed, meant).ratio(), 0.8 * is_slip)

    scores = {option: closeness(option) for option in map(str, known) if option != name}
    highest = max([0.8, *scores.values()])
    best = [option for option, score in scores.items() if score == highest]
    return f" Did you mean {best[0]!r}?" if len(best) == 1 else ""


def _letters(name: object) -> str:
    return re.sub(r"[\s_.-]", "", str(name).casefold()) or str(name)
