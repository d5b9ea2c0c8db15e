"""The ``pyfairml`` command."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from pyfairml.cli.parser import parse
from pyfairml.core.errors import FairModelError

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 0, or 2 after a one-line error."""
    try:
        options = parse(sys.argv[1:] if argv is None else argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    # What imports pandas waits until here, so that --help and --version are quick.
    from pyfairml.cli.console import Console

    console = Console(options)
    try:
        with warnings.catch_warnings(), _orderly_termination():
            console.show_warnings()
            name = options.command
            module = import_module(f"{__name__}.{'audit' if name == 'report' else name}")
            getattr(module, name)(options, console)
            sys.stdout.flush()
    except FairModelError as error:
        return console.fail(str(error), 2)
    except BrokenPipeError:
        _abandon_stdout()
        return 141
    except KeyboardInterrupt:
        return console.fail("Interrupted.", 130)
    except MemoryError:
        return console.fail("The machine ran out of memory. Use fewer rows or terms.", 2)
    except OSError as error:
        _abandon_stdout()
        place = repr(str(error.filename)) if error.filename else "Input or output"
        return console.fail(f"{place} failed: {error.strerror or error}.", 2)
    except Exception as error:
        if options.traceback:
            raise
        advice = "This is a fault in pyfairml. Run again with --traceback to see where."
        return console.fail(f"{type(error).__name__}: {str(error).rstrip('.')}. {advice}", 1)
    return 0


@contextmanager
def _orderly_termination() -> Iterator[None]:
    """Make ``kill`` unwind the stack as Ctrl-C does, so that temporary files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _abandon_stdout() -> None:
    """Discard output that cannot be written, or Python would complain of it again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
