"""How often the 95% intervals of linear facil and gaussian_eo cover their coefficients.

    python -m benchmarks.facil_coefficients [scenario ...]

Each cell has 1,000 replications. The target is the same procedure's fit to a million rows or,
where S is unrelated to everything, the true slopes. ``size`` is how often a 5% test rejects a
coefficient whose target is 0. ``width`` is the greatest ratio of a sensitive coefficient's mean
interval to that which its true spread gives. ``warned`` is how often the summary says that
intervals may fall short. ``bootstrap`` tries percentile intervals on the worst ordinary cell.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.inference.sandwich import sandwich
from pyfairml.models.facil.estimator import Facil, GaussianEO
from pyfairml.models.facil.kernels import Dot
from pyfairml.rows.rows import Rows
from tests.arrays import rows_of

REPLICATIONS = 1000
SLOPES = [1.0, 0.7, 0.5]
MODELS: list[tuple[str, Estimator, list[float]]] = [
    ("facil eo", Facil(kernel=Dot()), [0.9, 0.1, 0.0]),
    ("facil dp", Facil(kernel=Dot(), definition="dp", normalised=True), [0.1]),
    ("gaussian_eo", GaussianEO(), [0.5, 0.0]),
]
FEWER = [("facil eo", MODELS[0][1], [0.1, 0.0]), ("gaussian_eo", GaussianEO(), [0.0])]


@dataclass(frozen=True)
class Scenario:
    """Two sensitive columns, each with a proxy among p predictors, of which three matter."""

    n: int = 300
    p: int = 4
    tie: float = 1.0
    noise: str = "normal"
    whole_grid: bool = False

    def draw(self, n: int, seed: int) -> Rows:
        """A sample. In a clustered one, half of the variance of everything is shared by 4 rows."""
        rng, groups = np.random.default_rng(seed), np.arange(n) // 4
        values = rng.normal(size=(n, 3 + self.p))
        if self.noise == "clustered":
            values = (values + rng.normal(size=values.shape)[groups]) / np.sqrt(2)
        error, S, X = np.split(values, [1, 3], axis=1)
        S[:, 1] = S[:, 1] > 0
        if self.noise == "skewed":
            error, X = (rng.exponential(size=part.shape) - 1 for part in (error, X))
        if self.noise == "heteroskedastic":
            error *= 0.4 + 0.5 * S[:, 1:] + 0.4 * np.abs(X[:, :1])
        X[:, :2] += self.tie * S * [0.8, 1.6]
        rows = rows_of(X[:, :3] @ SLOPES - 0.3 * self.tie * S[:, 0] + error[:, 0], S, X)
        if self.noise != "clustered":
            return rows
        layout = replace(rows.layout, has_groups=True, frequency=False)
        return Rows.split(replace(rows.to_arrays(), groups=groups), layout)

    def target(self, fit: Fit) -> np.ndarray:
        """The coefficients in the population, given the fit to a very large sample."""
        found = fit.coefficients()
        true = np.concatenate([np.zeros(3), SLOPES, np.zeros(self.p - 3)])[found.at]
        return np.where(found.at > 5, 0.0, found.values[:, 0]) if self.tie else true


SCENARIOS = {
    "normal": Scenario(whole_grid=True),
    "n=3000": Scenario(n=3000, whole_grid=True),
    "skewed": Scenario(noise="skewed"),
    "heteroskedastic": Scenario(noise="heteroskedastic"),
    "clustered": Scenario(noise="clustered"),
    "unrelated": Scenario(tie=0.0),
    "p=20": Scenario(p=20),
    "p=20,weak": Scenario(p=20, tie=0.3),
}


def span(values: np.ndarray) -> str:
    """The least and the greatest of some rates, in percent."""
    return f"{100 * values.min():.1f}–{100 * values.max():.1f}" if len(values) else "–"


def measure(name: str, scenario: Scenario) -> None:
    """Print a line for each model and r."""
    population = scenario.draw(10**6, 10**6)
    for label, model, grid in MODELS if scenario.whole_grid else FEWER:
        found: dict[float, list] = {r: [] for r in grid}
        for seed in range(REPLICATIONS):
            rows = scenario.draw(scenario.n, seed)
            for r, fit in zip(grid, model.path(rows, grid), strict=True):
                found[r].append(sandwich(model.at(r), fit, rows))
        for r, fit in zip(grid, model.path(population, grid), strict=True):
            target, at = scenario.target(fit), fit.coefficients().at
            low, high = np.array([each.conf_int(0.05) for each in found[r]]).transpose(2, 0, 1)
            covered = ((low <= target) & (target <= high)).mean(axis=0)
            spread = np.std([each.params for each in found[r]], axis=0)
            is_sensitive = np.isin(at, [1, 2])
            width = ((high - low).mean(axis=0) / (2 * 1.96 * spread))[is_sensitive]
            size = (np.array([each.pvalues() for each in found[r]]) < 0.05).mean(axis=0)
            warned = np.mean(["first-stage F" in str(each.notes) for each in found[r]])
            line = f"{name}, {label}, r = {r}: predictors {span(covered[at > 2])}"
            if len(width):
                line += f", sensitive {span(covered[is_sensitive])}, width {width.max():.2f}"
            print(f"{line}, size {span(size[target == 0])}, warned {warned:.0%}", flush=True)


def bootstrap() -> None:
    """Percentile intervals from 79 refits, for facil at r = 0 and n = 300: 300 replications."""
    scenario, model, rng = Scenario(), Facil(kernel=Dot(), r=0.0), np.random.default_rng(0)
    target, covered = scenario.target(model.fit(scenario.draw(10**6, 10**6))), []
    for seed in range(300):
        rows = scenario.draw(scenario.n, seed)
        held = model.settled(model.fit(rows))
        counts = rng.multinomial(scenario.n, np.full(scenario.n, 1 / scenario.n), 79)
        whole = rows.to_arrays()
        drawn = (Rows([whole.take(whole.positions.repeat(each))], rows.layout) for each in counts)
        refits = [held.fit(each).coefficients().values[:, 0] for each in drawn]
        low, high = np.sort(refits, axis=0)[[1, -2]]
        covered.append((low <= target) & (target <= high))
    print(f"bootstrap, facil eo, r = 0: predictors {span(np.mean(covered, axis=0)[1:])}")


if __name__ == "__main__":
    with threadpool_limits(1):
        for name in sys.argv[1:] or [*SCENARIOS, "bootstrap"]:
            if name == "bootstrap":
                bootstrap()
            else:
                measure(name, SCENARIOS[name])
