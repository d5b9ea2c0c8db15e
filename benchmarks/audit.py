"""Time an audit and a report of Adult, in fits of their model: python -m benchmarks.audit."""

import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyfairml as pf
from benchmarks.measure import median_seconds, print_header, print_row

REPEATS = 5


def main() -> None:
    """Print one row for each model, with the times after the first in fits."""
    warnings.simplefilter("ignore", pf.FairModelWarning)
    adult = pf.datasets.load("adult")
    folder = TemporaryDirectory()
    print_header("Model", "Fit (s)", "audit()", "Its summary", "report()", "pf.audit of its scores")
    for model in (pf.fgrrm, pf.zlrm):
        fit = partial(model, "income ~ .", adult, sensitive=["sex", "race"], r=0.05)
        # A model keeps its comparators, so each audit needs a model of its own.
        fresh, res = [fit() for _ in range(2 * REPEATS)], fit()
        outside = {"prediction": res.predict(adult), "by": ["sex", "race"], "response": "income"}
        calls = {
            "fit": fit,
            "audit": lambda fresh=fresh: fresh.pop().audit(),
            "summary": partial(str, res.audit()),
            "report": lambda fresh=fresh: fresh.pop().report(Path(folder.name) / "report.html"),
            "scores": partial(pf.audit, adult, **outside),
        }
        unit, *others = median_seconds(calls, REPEATS, time.process_time).values()
        print_row(model.__name__, f"{unit:.2f}", *(f"{seconds / unit:.1f}" for seconds in others))


if __name__ == "__main__":
    main()
