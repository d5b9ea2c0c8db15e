"""Coverage of the 95% intervals of nclm, zlm and zlrm, and what ``confidence=0.95`` delivers.

    python benchmarks/constrained_coverage.py [--cells REGEX] [--replications 1000] [--store FOLDER]

The populations are those of coverage.py, and some with tied constraints. The targets come from a
fit to a million rows, or are exactly 0. The exit status is 1 if a figure misses its target by more
than chance explains.
"""

import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from coverage import Verdicts, arguments, print_tables
from coverage_cases import BETA, FIRST_STAGE, Population, large_sample
from coverage_cells import BIG, SITUATIONS, SIZES, SMALL, TINY_BOUND
from scipy.special import ndtr, ndtri

from pyfairml.core.types import Array
from pyfairml.families import FAMILIES
from pyfairml.inference.confidence import Confident
from pyfairml.inference.estimator import Estimator, LinearFit
from pyfairml.inference.sandwich import sandwich
from pyfairml.inference.unfairness import unfairness_error
from pyfairml.models.nclm.estimator import Nclm
from pyfairml.models.zafar.estimator import Zafar
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

JUST, HARD = BINDING = "just binding", "binding hard"
#: The r of the cells that measure ``confidence=0.95``, and the name of their situation.
PROMISE, PROMISED = 0.2, "r = 0.2"
#: The effects of three proxies, each for its own attribute, of a fair predictor, and of noise.
TIES = {
    "tied": (0.7, 0.7, -0.7, 0.8, 0.0),
    "nearly tied": (0.7, 0.64, -0.58, 0.8, 0.0),
    "only proxies": (0.7, 0.7, -0.7, 0.15, 0.0),
}


@dataclass(frozen=True)
class Twisted(Population):
    """More twists, each hard for Zafar's models.

    Under ``"jump"`` the less correlated attribute has the larger sd, so the root c jumps where the
    bound starts to bind. Under ``"unrelated"`` the indicator is independent of the predictors.
    Under those of ``TIES``, three independent indicators reach the bound together, or nearly so.
    """

    def columns(self, normal: Array) -> tuple[Array, Array, Array]:
        if self.twist in TIES:
            S = np.floor(ndtr(normal[:, :1]) * [2, 4, 8]) % 2
            X = normal[:, 1:] + 1.5 * np.pad(S - 0.5, [(0, 0), (0, 2)])
            return S, X, X @ np.array(TIES[self.twist])[:, None]
        S, X, eta = super().columns(normal)
        if self.twist == "unrelated":
            X = X - S[:, 1:] * FIRST_STAGE[1]
        return S * [1, 30] if self.twist == "jump" else S, X, eta


@dataclass(frozen=True)
class Cell:
    """One line of a table. ``option`` is the argument that holds the bound."""

    model: str
    situation: str
    n: int
    twist: str = ""
    option: str = "r"

    @property
    def population(self) -> Population:
        situation = "one α = 0" if self.twist == "unrelated" else self.situation
        alpha = SITUATIONS.get(situation, SITUATIONS[HARD])[0]
        return Twisted("binomial" if self.model == "zlrm" else "gaussian", self.twist, alpha)

    @property
    def label(self) -> str:
        parts = self.model, "" if self.option == "r" else self.option, self.twist
        return f"{', '.join(filter(None, parts))} | {self.situation} | {self.n:,}"

    def estimator(self, bound: float) -> Estimator:
        if self.model == "nclm":
            return Nclm(r=bound)
        return Zafar(family=FAMILIES[self.population.family], **{self.option: bound})

    def samples(self, count: int) -> Iterator[Rows]:
        rng = np.random.default_rng(zlib.crc32(self.label.encode()))
        return (self.population.draw(self.n, rng) for _ in range(count))

    def target(self) -> tuple[float, Array]:
        """The bound, and the coefficients of the population's fair model."""
        if self.situation == PROMISED:
            return PROMISE, np.zeros(0)
        rows, share, bound = (
            large_sample(self.population),
            SITUATIONS[self.situation][1],
            TINY_BOUND,
        )
        if share is not None:
            unbounded = self.estimator(1.0 if self.option == "r" else 1e9).fit(rows)
            bound = min(share * unbounded.fairness.value, 0.99)
        truth = self.estimator(bound).fit(rows).coefficients().values[:, 0].copy()
        if self.model == "nclm":
            truth[1:][np.r_[self.population.alpha, BETA] == 0] = 0
        elif self.twist in TIES:
            truth[-1] = 0
        return bound, truth

    def unfairness(self, fit: LinearFit) -> float:
        """A fitted model's unfairness in the population."""
        cov, slopes = covariance(self.population), fit.linear.coefs[1:, 0]
        q = 3 if self.twist in TIES else 2
        cross, variance = cov[:q] @ slopes, slopes @ cov @ slopes
        if self.model == "nclm":
            return cross @ np.linalg.solve(cov[:q, :q], cross) / variance
        unit = 1 if self.option != "r" else np.sqrt(np.diag(cov)[:q] * variance)
        return np.abs(cross / unit).max()

    def record(self, estimator: Estimator, rows: Rows) -> dict[str, Array | float]:
        """What one replication gives."""
        fit = estimator.fit(rows)
        error, value = unfairness_error(estimator, fit, rows), self.unfairness(fit)
        shared = {"unfairness": value, "held": error.limit(0.025) <= value <= error.limit(0.975)}
        if self.situation == PROMISED:
            tightened = Confident.of(estimator, 0.95).fit(rows, fit)
            return shared | {"tightened": self.unfairness(tightened)}
        found = sandwich(estimator, fit, rows)
        return shared | {
            "estimates": found.params,
            "intervals": found.conf_int(0.05),
            "pvalues": found.pvalues(),
            "warned": any(note.warn for note in (*fit.notes, *found.notes)),
        }

    def run(self, count: int, store: Path | None) -> dict[str, Array]:
        """The records of the first ``count`` replications, stacked, with the ``truth``."""
        file = store / (re.sub(r"\W+", "-", self.label) + ".npz") if store else None
        if file and file.exists():
            with np.load(file) as saved:
                found = dict(saved)
            bound, truth = float(found.pop("bound")), found.pop("truth")
        else:
            found, (bound, truth) = {}, self.target()
        estimator, left = self.estimator(bound), self.samples(count)
        new = [self.record(estimator, r) for r in islice(left, len(found.get("held", ())), None)]
        for name in new[0] if new else ():
            found[name] = np.array([*found.get(name, ()), *(record[name] for record in new)])
        if file and new:
            np.savez(file, bound=bound, truth=truth, **found)
        return {"truth": truth} | {name: values[:count] for name, values in found.items()}


@cache
def covariance(population: Population) -> Array:
    return moments(large_sample(population), lambda block: block.y).cov[:-1, :-1]


def coefficients(cell: Cell, found: dict[str, Array], verdicts: Verdicts) -> list[str]:
    """Coverage, the largest mean width over that of the true spread, size, and warnings."""
    truth, q = found["truth"], 2 * (cell.model == "nclm")
    low, high = np.moveaxis(found["intervals"], 2, 0)
    covered = ((low <= truth) & (truth <= high)).mean(axis=0)
    ratio = ((high - low).mean(axis=0) / (2 * ndtri(0.975) * found["estimates"].std(axis=0)))[1:]
    rejected = (found["pvalues"] < 0.05).mean(axis=0)[truth == 0]
    return [
        verdicts.rate(covered[0], 0.92),
        verdicts.span(covered[1 + q :], 0.93, 0.97),
        verdicts.span(covered[1 : 1 + q], 0.92, 1.0) if q else "",
        verdicts.width(ratio.max()) if cell.situation == HARD else f"{ratio.max():.2f}",
        verdicts.rate(rejected.max(), high=0.07) if len(rejected) else "",
        verdicts.rate(found["held"].mean(), 0.92),
        f"{100 * found['warned'].mean():.0f}",
    ]


def confidence(cell: Cell, found: dict[str, Array], verdicts: Verdicts) -> list[str]:
    """How often the population's unfairness exceeds r, without and with confidence=0.95."""
    return [
        verdicts.rate(np.mean(found["unfairness"] > PROMISE)),
        verdicts.rate(np.mean(found["tightened"] > PROMISE), high=0.07),
    ]


def cells() -> Iterator[Cell]:
    """The cells of the main table."""
    for situation in ("slack", *BINDING, "α = 0", "one α = 0"):
        yield from (Cell("nclm", situation, n) for n in SIZES)
    yield Cell("nclm", HARD, BIG, "clustered")
    for model, twist, option, situations, sizes in (
        ("zlm", "", "r", ("slack", *BINDING), SIZES),
        ("zlm", "", "max_abs_cov", BINDING, SIZES),
        ("zlm", "tied", "r", BINDING, SIZES),
        ("zlm", "tied", "max_abs_cov", [JUST], [SMALL]),
        ("zlm", "nearly tied", "r", [JUST], SIZES),
        ("zlm", "only proxies", "r", [JUST], [SMALL]),
        ("zlm", "jump", "r", [JUST], [SMALL]),
        ("zlm", "unrelated", "r", [HARD], [SMALL]),
        ("zlm", "clustered", "r", [HARD], [BIG]),
        ("zlrm", "", "r", ("slack", *BINDING), SIZES),
        ("zlrm", "", "max_abs_cov", [JUST], SIZES),
        ("zlrm", "tied", "r", [JUST], SIZES),
    ):
        yield from (Cell(model, s, n, twist, option) for s in situations for n in sizes)


def promises() -> list[Cell]:
    """The cells that measure ``confidence=0.95``."""
    plain = [Cell(model, PROMISED, SMALL) for model in ("nclm", "zlm", "zlrm")]
    return [*plain, Cell("zlm", PROMISED, SMALL, "tied")]


def main() -> int:
    titles = ["Intercept", "Predictors", "Sensitive", "Width", "Size", "Unfairness", "Warned"]
    wanted = [
        (coefficients, titles, cells()),
        (confidence, ["Over r", "With `confidence`"], promises()),
    ]
    return print_tables(wanted, arguments(__doc__, "zlrm.*300$").parse_args())


if __name__ == "__main__":
    sys.exit(main())
