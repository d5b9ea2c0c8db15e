"""The cells of the coverage tables, and what is recorded of each replication."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from coverage_cases import Population, large_sample
from scipy.special import chdtrc

from pyfairml.core.errors import InfeasibleError
from pyfairml.core.types import Array
from pyfairml.families import FAMILIES
from pyfairml.inference.confidence import Confident
from pyfairml.inference.sandwich import sandwich
from pyfairml.inference.unfairness import unfairness_error
from pyfairml.models.ridge.estimator import Ridge, RidgeFit
from pyfairml.rows.rows import MemoryRows

#: Each situation's α, and its r as a share of the unfairness of the population's unbounded model.
SITUATIONS = {
    "slack": ((0.5, 0.7), 1.5),
    "just binding": ((0.5, 0.7), 0.97),
    "binding hard": ((0.5, 0.7), 0.1),
    "α = 0": ((0.0, 0.0), None),
    "one α = 0": ((0.6, 0.0), 0.1),
    "weak α": ((0.15, 0.2), 0.1),
}
TINY_BOUND = 0.001
#: The r of the cells that measure ``confidence=0.95``.
PROMISE = 0.1
SIZES = SMALL, BIG = 300, 3000
_BATCH = 50

Record = dict[str, Array | float]


@dataclass(frozen=True)
class Cell:
    """One line of a table."""

    family: str
    situation: str
    n: int
    twist: str = ""
    definition: str = "sp-komiyama"
    confidence: bool = False

    @property
    def population(self) -> Population:
        return Population(self.family, self.twist, SITUATIONS[self.situation][0])

    @property
    def label(self) -> str:
        definition = "" if self.definition == "sp-komiyama" else self.definition
        model = ", ".join(filter(None, [self.family, self.twist, definition]))
        return f"{model} | {f'r = {PROMISE}' if self.confidence else self.situation} | {self.n}"

    def run(self, count: int, store: Path | None) -> dict[str, Array]:
        """The records of the first ``count`` replications, stacked, with the ``truth``.

        Each replication has its own seed, so a run that resumes from ``store`` changes nothing.
        ``number`` lists those that have a record: in the others, the bound was out of reach.
        """
        file = store / (re.sub(r"\W+", "-", self.label) + ".npz") if store else None
        if file and file.exists():
            with np.load(file) as saved:
                known = dict(saved)
        else:
            r, truth = (PROMISE, np.zeros(0)) if self.confidence else self._target()
            known = {"r": np.array(r), "truth": truth, "done": np.array(0)}
        fixed = ("r", "truth", "done")
        estimator = self.population.estimator(self.definition, float(known["r"]))
        measure = self._promise if self.confidence else self._coefficients
        while (done := int(known["done"])) < count:
            numbers = range(done, min(done + _BATCH, count))
            records = [found for i in numbers if (found := self._one(measure, estimator, i))]
            for key in records[0] if records else ():
                known[key] = np.array([*known.get(key, ()), *(each[key] for each in records)])
            known["done"] = np.array(numbers.stop)
            if file:
                np.savez(file.with_suffix(".part.npz"), allow_pickle=False, **known)
                file.with_suffix(".part.npz").replace(file)
        kept = known["number"] < count
        return {key: values if key in fixed else values[kept] for key, values in known.items()}

    def _one(self, measure: Callable[..., Record], estimator: Ridge, number: int) -> Record:
        rng = np.random.default_rng([zlib.crc32(self.label.encode()), number])
        rows = self.population.draw(self.n, rng)
        try:
            return {"number": number, **measure(estimator, estimator.fit(rows), rows, rng)}
        except InfeasibleError:
            return {}

    def _target(self) -> tuple[float, Array]:
        """The bound, and the coefficients of the population's fair model."""
        population, share = self.population, SITUATIONS[self.situation][1]
        if share is None:
            r, fit = TINY_BOUND, _large_fit(population, self.definition, 0.0)
        else:
            fit, least = _large_fit(population, self.definition, 1.0), 0.0
            if "eo-" in self.definition:
                least = _large_fit(population, self.definition, 0.0).fairness.value
            r = min(least + share * (fit.fairness.value - least), 0.99)
            if r < fit.fairness.value:
                fit = population.estimator(self.definition, r).fit(large_sample(population), fit)
        values = fit.params.values.copy()
        values[np.isin(fit.params.at, 1 + np.flatnonzero(np.array(population.alpha) == 0))] = 0
        return r, values

    def _coefficients(self, estimator: Ridge, fit: RidgeFit, rows: MemoryRows, _: object) -> Record:
        found = sandwich(estimator, fit, rows)
        assert found is not None
        assert found.null_cov is not None
        alpha = fit.params.values[np.isin(fit.params.at, (1, 2))]
        inverse = np.linalg.pinv(found.null_cov, 1e-9, hermitian=True)
        statistic = alpha.ravel() @ inverse @ alpha.ravel()
        record: Record = {
            "estimates": found.params,
            "intervals": found.conf_int(0.05),
            "pvalues": found.pvalues(),
            "joint": chdtrc(2 * fit.family.n_free(alpha.shape[1]), statistic),
        }
        if self.n == SMALL:
            record["unfairness"] = self._unfairness(estimator, fit, rows)
        return record

    def _promise(
        self, estimator: Ridge, fit: RidgeFit, rows: MemoryRows, rng: np.random.Generator
    ) -> Record:
        tightened = Confident.of(estimator, 0.95).fit(rows, fit)
        assert isinstance(tightened, RidgeFit)
        own = self._unfairness(estimator, fit, rows)
        other = unfairness_error(estimator, fit, self.population.draw(self.n, rng), held_out=True)
        return {
            "unfairness": own,
            "held_out": np.array([other.limit(0.025), own[1], other.limit(0.975)]),
            "tightened": self._in_population(estimator, tightened),
        }

    def _unfairness(self, estimator: Ridge, fit: RidgeFit, rows: MemoryRows) -> Array:
        """The fit's unfairness in the population, between the limits of ``fairness.conf_int``."""
        error = unfairness_error(estimator, fit, rows)
        value = self._in_population(estimator, fit)
        return np.array([error.limit(0.025), value, error.limit(0.975)])

    def _in_population(self, estimator: Ridge, fit: RidgeFit) -> float:
        is_parity = self.definition in ("sp-komiyama", "sp-variance")
        if is_parity and (fit.family.variance_form or not self.twist):
            return self.population.parity(fit, self.definition)
        return estimator.unfairness(fit, large_sample(self.population, 100 * self.n)).value


@cache
def _large_fit(population: Population, definition: str, r: float) -> RidgeFit:
    return population.estimator(definition, r).fit(large_sample(population))


def tables() -> dict[str, list[Cell]]:
    """The cells of each table."""
    situations = list(SITUATIONS)
    just, hard, zero, one_zero, weak = situations[1:]
    twisted = [
        *(("gaussian", twist) for twist in ("skewed", "heteroskedastic", "clustered", "weighted")),
        ("binomial", "clustered"),
        ("poisson", "heteroskedastic"),
        ("cox", "skewed"),
    ]
    defined = [
        *(("gaussian", name) for name in ("eo-komiyama", "eo-conditional", "if-berk")),
        ("gaussian", "sp-komiyama + if-berk"),
        ("binomial", "sp-variance"),
    ]
    promised = [
        *(Cell(family, hard, SMALL) for family in FAMILIES),
        *(Cell(family, hard, BIG) for family in ("gaussian", "binomial")),
        *(Cell("gaussian", hard, SMALL, twist) for twist in ("skewed", "clustered")),
    ]
    return {
        "main": [Cell(f, s, n) for f in FAMILIES for s in situations[:4] for n in SIZES],
        "harder": [
            *(Cell(f, s, n, t) for f, t in twisted for s, n in ((hard, SMALL), (just, BIG))),
            *(Cell("gaussian", zero, SMALL, t) for t in ("heteroskedastic", "clustered")),
            *(Cell(f, zero, SMALL, "thin") for f in ("gaussian", "multinomial")),
            *(Cell(f, s, SMALL) for f in ("gaussian", "binomial") for s in (one_zero, weak)),
        ],
        "definitions": [Cell(f, s, SMALL, "", d) for f, d in defined for s in (just, hard)],
        "confidence": [replace(cell, confidence=True) for cell in promised],
    }
