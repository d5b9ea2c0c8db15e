"""What a command says: results on stdout; warnings, errors and progress on stderr."""

import io
import json
import math
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.cli.messages import in_flags, one_line, printable
from pyfairml.core.errors import FairModelWarning


class Console:
    """The two output streams of one command."""

    def __init__(self, options: Namespace) -> None:
        self._quiet, self._keywords = options.quiet, {*vars(options), "prediction"} - {"data"}
        self._animated = sys.stderr.isatty() and not options.quiet
        self._logged = options.progress and not self._animated
        self._said: set[str] = set()
        self._width = 0
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")

    def show(self, result: object) -> None:
        """Print a result."""
        print(printable(str(result)))

    def tell(self, text: str) -> None:
        """Say what was done, unless the user asked for quiet."""
        if not self._quiet:
            self._line(text)

    def fail(self, text: str, status: int) -> int:
        """Print an error, and return the exit status."""
        self._line(f"error: {in_flags(text, self._keywords)}")
        return status

    def show_warnings(self) -> None:
        """From now on, print each distinct warning once, as one line."""

        def show(message: Warning | str, *_: object, **__: object) -> None:
            if str(message) not in self._said:
                self._said.add(str(message))
                self._line(f"warning: {in_flags(str(message), self._keywords)}")

        for of_libraries in (DeprecationWarning, FutureWarning):
            warnings.simplefilter("ignore", of_libraries)
        warnings.simplefilter("always", FairModelWarning)
        warnings.showwarning = show

    @contextmanager
    def step(self, label: str, done: str = "") -> Iterator[None]:
        """On a terminal, show what is being done until it is; then say what was ``done``."""
        if self._logged:
            self._line(f"{label}...")
        self._status(f"{label}..." * self._animated)
        try:
            yield
        finally:
            self._status("")
        if done:
            self.tell(done)

    def _line(self, text: str) -> None:
        self._status("")
        print(f"pyfairml: {one_line(text)}", file=sys.stderr, flush=True)

    def _status(self, text: str) -> None:
        if text or self._width:
            print(f"\r{text:{self._width}}\r", end="", file=sys.stderr, flush=True)
            self._width = len(text)


def to_json(value: Any) -> str:
    """JSON has no NaN or infinity: the first becomes null, and the second ``"Infinity"``."""
    return json.dumps(json_values(value), indent=2, allow_nan=False)


def json_values(value: Any) -> Any:
    """Frames, arrays and records as lists and dicts."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, pd.DataFrame):
        named = any(name is not None for name in value.index.names)
        value = (value.reset_index() if named else value).to_dict("records")
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
    if isinstance(value, Mapping | pd.Series):
        return {str(key): json_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_values(item) for item in value]
    if pd.isna(value):
        return None
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value if isinstance(value, str | int | float) else str(value)
