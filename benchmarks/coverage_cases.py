"""The populations and the cells in which coverage is measured.

The sensitive attributes are a number and an indicator. The four predictors are X = SB + E, with E
independent of S, so E is the population's U, and a response that depends on E alone has α = 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import pyfairml as pf
from pyfairml.core.types import Array

FIRST_STAGE = np.array([[0.5, 0.2, -0.3, 0.0], [0.0, 0.8, 0.4, 0.0]])
BETA = np.array([0.8, -0.6, 0.0, 0.6])
#: Each situation's α, and its bound as a share of the unfairness of the unbounded model.
SITUATIONS = {
    "slack": ((0.5, 0.7), 1.5),
    "just binding": ((0.5, 0.7), 0.97),
    "binding hard": ((0.5, 0.7), 0.1),
    "α = 0": ((0.0, 0.0), None),
    "one α = 0": ((0.6, 0.0), 0.1),
    "weak α": ((0.15, 0.2), 0.1),
    "confidence": ((0.5, 0.7), 0.3),
}
SLACK, JUST, HARD, ZERO, ONE_ZERO, WEAK, CONFIDENCE = SITUATIONS
#: The effects of three proxies, each for its own attribute, of a fair predictor, and of noise.
TIES = {"tied": (0.7, 0.7, -0.7, 0.8, 0.0), "nearly tied": (0.7, 0.64, -0.58, 0.8, 0.0)}
#: The shares of the rows in ten unequal clusters.
FEW_CLUSTERS = np.array([3, 4, 5, 6, 7, 9, 11, 14, 18, 23]) / 100
LEVEL_SIZES = [60, 40, 30, 25, 20, 18, 15, 14, 12, 10, 9, 8, 8, 7, 6, 5, 4, 3, 3, 3]
#: The arguments that a twist adds to the call.
ARGUMENTS: dict[str, dict[str, Any]] = {
    "clustered": {"groups": "g"},
    "few clusters": {"groups": "g"},
    "batches": {"groups": "g"},
    "weighted": {"weights": "w"},
    "efron": {"ties": "efron"},
    "id": {"id": "g"},
    "lambda_": {"lambda_": 0.1},
    **{name: {"definition": name} for name in ("eo-komiyama", "eo-conditional", "sp-variance")},
    "if-berk": {"definition": "if-berk"},
    "mixed": {"definition": {"sp-komiyama": 0.5, "if-berk": 0.5}},
}
CALLS = {"cloglog": "Binomial(CLogLog())", "inverse-gaussian": "InverseGaussian(Log())"}


@dataclass(frozen=True)
class Cell:
    """A model, a bound and a population.

    Attributes:
        twist: What is hard about it. Besides the keys of ``ARGUMENTS`` and ``TIES``, there are:
            ``"skewed"`` S, E and noise; ``"heteroskedastic"`` or overdispersed noise; a ``"thin"``
            group of 2% of the rows; ``"outliers"``, a log-normal predictor; the same, ``"bent"``,
            so that it acts through its log; resamples of ``"flchain"``; one ``"wild"`` cell of 9999
            in each sample; a level of 3% of the rows that is ``"separated"`` in about half of the
            samples; ``"three groups"``; ``"many levels"``, 20 groups of 3 to 60 rows; a ``"jump"``
            in Zafar's limit where the bound starts to bind; the bound ``"max_abs_cov"``;
            ``"cbind"`` of people by their values, or of ``"batches"`` that share them, each a
            cluster; and the forms ``"strata"``, ``"entry"`` and ``"cluster()"``.
    """

    model: str
    family: str
    situation: str
    twist: str = ""
    n: int = 300

    @property
    def label(self) -> str:
        parts = [self.model, self.family, *filter(None, [self.twist])]
        return f"{', '.join(parts)} | {self.situation} | {self.n}"

    @property
    def alpha(self) -> Array:
        return np.array(SITUATIONS[self.situation][0])

    def call(self, bound: float) -> dict[str, Any]:
        """The arguments of the fitting function, but for the table."""
        twist, left = (
            self.twist,
            "cbind(y, failures)" if self.twist in ("cbind", "batches") else "y",
        )
        if twist == "flchain":
            left = "status"
        if self.family == "cox":
            left = "Surv(start, y, status)" if twist in ("entry", "id") else "Surv(y, status)"
        more = {"strata": "strata(site)", "cluster()": "cluster(g)", "separated": "level"}
        right = ["x1 + x2 + x3 + x4", *["x5"] * (twist in TIES), *filter(None, [more.get(twist)])]
        found = {
            "formula": f"{left} ~ {' + '.join(right)}",
            "sensitive": ["s1", "s2", "s3"][: 2 + (twist in TIES)],
            "max_abs_cov" if twist == "max_abs_cov" else "r": bound,
            **ARGUMENTS.get(twist, {}),
        }
        has_family = self.model in ("fgrrm", "zglm")
        return found | ({"family": CALLS.get(self.family, self.family)} if has_family else {})

    def draw(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """A table of n rows. If those are more than ``self.n``, it stands for the population."""
        if self.twist == "flchain":
            return (
                _flchain() if n > self.n else _flchain().sample(n, replace=True, random_state=rng)
            )
        twist, normal, groups = self.twist, rng.normal(size=(n, 7)), np.arange(n) // 5
        if twist == "few clusters":
            within = np.searchsorted(FEW_CLUSTERS.cumsum(), (np.arange(n) % self.n + 0.5) / self.n)
            groups = within + 10 * (np.arange(n) // self.n)
        is_clustered = twist in ("clustered", "few clusters", "cluster()")
        if is_clustered:
            # Rows of the population need no clusters, and tell more of it without them.
            shared = rng.normal(size=(n, 7))[groups if n == self.n else slice(None)]
            normal = (normal + shared) / np.sqrt(2)
        S, X, eta = self._columns(normal[:, :6])
        table = {f"s{j + 1}": S[:, j] for j in range(S.shape[1])}
        table |= {f"x{j + 1}": X[:, j] for j in range(X.shape[1])}
        table |= {"g": groups, "w": rng.uniform(0.3, 3, n), "site": np.arange(n) % 4}
        noise = rng.exponential(size=n) - 1 if twist == "skewed" else normal[:, 6]
        if twist == "heteroskedastic":
            noise = noise * (0.4 + 0.6 * S[:, 1] + 0.4 * np.abs(X[:, 0]))
        if self.family == "gaussian" or is_clustered or twist == "heteroskedastic":
            eta = eta + noise * (0.6 if self.family == "poisson" else 1.0)
        if twist == "separated":
            table["level"] = np.where(np.arange(n) % 100 < 3, "rare", "common")
            eta = eta - (6.0 if self.family == "poisson" else 3.0) * (table["level"] == "rare")
        elif twist == "three groups":
            table["s2"] = np.where(S[:, 1], "a", np.where(rng.random(n) < 0.5, "b", "c"))
        elif twist == "many levels":
            table["s2"] = np.repeat(np.arange(20), LEVEL_SIZES)[np.arange(n) % 300].astype(str)
        elif twist == "bent":
            table["x1"] = np.exp(0.7 * X[:, 0])
        elif twist == "wild" and n == self.n:
            table["x1"] = np.append(9999.0, X[1:, 0])
        if self.family == "cox":
            return self._follow_up(pd.DataFrame(table), eta, rng)
        if twist == "cbind":
            patterns = np.round(pd.DataFrame(table).filter(regex=r"[sx]\d") / [2, 1, 2, 2, 2, 1])
            events = pd.Series(rng.random(n) < expit(eta), name="y")
            counts = pd.concat([patterns, events, (~events).rename("failures")], axis=1)
            return counts.groupby(list(patterns), as_index=False).sum()
        if twist == "batches":
            trials = rng.integers(1, 6, n)
            successes = rng.binomial(trials, expit(eta))
            return pd.DataFrame(table | {"y": successes, "failures": trials - successes}).assign(
                g=np.arange(n)
            )
        return pd.DataFrame(table | {"y": self._response(eta, normal[:, 3], rng)})

    def _columns(self, normal: Array) -> tuple[Array, Array, Array]:
        """S, X and the linear predictor, from six standard normal columns."""
        if self.twist in TIES:
            S = np.floor(ndtr(normal[:, :1]) * [2, 4, 8]) % 2
            X = normal[:, 1:] + 1.5 * np.pad(S - 0.5, [(0, 0), (0, 2)])
            return S, X, X @ np.array(TIES[self.twist])
        if self.twist == "skewed":
            normal[:, [0, 2, 3]] = (np.exp(normal[:, [0, 2, 3]] / 2) - 1.133) / 0.604
        if self.twist == "outliers":
            normal[:, 2] = (np.exp(normal[:, 2]) - 1.65) / 3
        group = normal[:, 1] > 0.25
        if self.twist == "thin":
            group = np.arange(len(normal)) % 50 == 0
        if self.twist == "many levels":
            group = np.zeros(len(normal))
        S = np.column_stack([1 + normal[:, 0] + 0.4 * group * (self.situation != ONE_ZERO), group])
        E = normal[:, 2:]
        E[:, 1] += 0.3 * E[:, 0]
        E[:, 3] = E[:, 3] > 0.5
        eta = S @ self.alpha + E @ BETA - 0.8
        return S * [1, 30] if self.twist == "jump" else S, S @ FIRST_STAGE + E, eta

    def _response(self, eta: Array, other: Array, rng: np.random.Generator) -> Array:
        mean, u = np.exp(eta / 2 + 0.5), rng.random(len(eta))
        if self.family == "multinomial":
            scores = np.column_stack([0 * eta, eta, (other - eta) / 2])
            return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        return {
            "gaussian": lambda: eta,
            "binomial": lambda: 1 * (u < expit(eta)),
            "probit": lambda: 1 * (u < ndtr(0.6 * eta)),
            "cloglog": lambda: 1 * (u > np.exp(-np.exp(0.6 * eta - 0.4))),
            "poisson": lambda: rng.poisson(mean),
            "negative-binomial": lambda: rng.poisson(rng.gamma(2, mean / 2)),
            "gamma": lambda: rng.gamma(2, mean / 2),
            "tweedie": lambda: rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2),
            "inverse-gaussian": lambda: rng.wald(mean, 6),
        }[self.family]()

    def _follow_up(self, table: pd.DataFrame, eta: Array, rng: np.random.Generator) -> pd.DataFrame:
        """Survival times. Under ``"id"``, x4 changes at time 0.4, where a person's row is cut."""
        twist, n = self.twist, len(eta)
        rate = np.exp(eta + (twist == "strata") * (table["site"].to_numpy() - 1.5) / 2)
        start = rng.uniform(0, 0.5, n) * (twist == "entry")
        failure, censoring = start + rng.exponential(1 / rate), start + rng.exponential(2.5, n)
        if twist == "id":
            changed = 1 * (rng.random(n) < 0.3)
            rate = rate * np.exp(BETA[3] * (changed - table["x4"].to_numpy()))
            failure = np.where(failure < 0.4, failure, 0.4 + rng.exponential(1 / rate))
        time, status = np.minimum(failure, censoring), 1 * (failure <= censoring)
        table = table.assign(start=start, y=np.ceil(5 * time) if twist == "efron" else time)
        if twist != "id":
            return table.assign(status=status)
        first = table.assign(g=np.arange(n), y=np.minimum(time, 0.4), status=status * (time <= 0.4))
        second = first.assign(start=0.4, y=time, status=status, x4=changed)[time > 0.4]
        return pd.concat([first, second], ignore_index=True)


@cache
def _flchain() -> pd.DataFrame:
    """Three of its predictors have values over 20 sd from their means."""
    names = ["age", "sex", "kappa", "lambda", "creatinine", "mgus", "futime", "death"]
    table = pf.datasets.load("flchain")[names].dropna().query("futime > 0")
    return table.set_axis(["s1", "s2", "x1", "x2", "x3", "x4", "y", "status"], axis=1)


def cells() -> Iterator[Cell]:
    """Every cell."""
    old = ("binomial", "poisson", "multinomial", "cox")
    new = ("probit", "cloglog", "negative-binomial", "gamma", "tweedie", "inverse-gaussian")
    both, every = (JUST, HARD), (SLACK, JUST, HARD, ZERO, CONFIDENCE)
    definitions = ("eo-komiyama", "eo-conditional", "if-berk", "mixed")
    # The model, then the families, the twists and the situations that are crossed.
    for model, families, twists, situations in (
        ("frrm", ["gaussian"], [""], SITUATIONS),
        ("frrm", ["gaussian"], ["few clusters", "outliers", "wild"], both),
        ("frrm", ["gaussian"], ["skewed", "heteroskedastic", "clustered", "weighted"], [HARD]),
        ("frrm", ["gaussian"], ["thin", "many levels", "heteroskedastic", "few clusters"], [ZERO]),
        ("frrm", ["gaussian"], definitions, [HARD]),
        ("frrm", ["gaussian"], ["bent"], [HARD]),
        ("fgrrm", ["cox"], ["bent"], [HARD]),
        ("fgrrm", new, [""], both),
        ("fgrrm", ["binomial"], ["cbind", "batches"], both),
        ("fgrrm", ["cox"], ["efron", "strata", "entry", "id", "cluster()"], both),
        ("fgrrm", ["binomial", "cox"], ["few clusters", "outliers"], [HARD]),
        ("fgrrm", ["binomial", "poisson", "multinomial"], ["separated"], [HARD]),
        ("fgrrm", old, [""], every),
        ("fgrrm", ["binomial"], [""], [ONE_ZERO, WEAK]),
        ("fgrrm", ["binomial"], ["sp-variance"], [HARD]),
        ("fgrrm", ["poisson"], ["heteroskedastic"], [HARD]),
        ("fgrrm", ["binomial", "poisson", "multinomial", "cox"], ["thin", "many levels"], [ZERO]),
        ("nclm", ["gaussian"], [""], [*every, ONE_ZERO]),
        ("nclm", ["gaussian"], ["few clusters", "outliers"], [HARD]),
        ("zlm", ["gaussian"], [""], [SLACK, *both]),
        ("zlm", ["gaussian"], ["max_abs_cov", "tied", "three groups"], both),
        ("zlm", ["gaussian"], ["nearly tied", "jump"], [JUST]),
        ("zlm", ["gaussian"], ["few clusters", "outliers", "wild", "lambda_"], [HARD]),
        ("zlrm", ["binomial"], [""], both),
        ("zlrm", ["binomial"], ["separated"], [HARD]),
        ("zglm", ["poisson", "gamma", "tweedie", "cox"], [""], [HARD]),
        ("zglm", ["cox"], ["strata"], [JUST]),
    ):
        yield from (Cell(model, f, s, t) for f in families for t in twists for s in situations)
    for model, family in [("frrm", "gaussian"), *(("fgrrm", family) for family in old)]:
        yield Cell(model, family, HARD, n=3000)
    yield from (Cell("fgrrm", family, HARD, "flchain", 6500) for family in ("binomial", "cox"))
    for model, family in (("nclm", "gaussian"), ("zlm", "gaussian"), ("zlrm", "binomial")):
        yield Cell(model, family, JUST, n=3000)
    # No model on 300 rows can show that a correlation is as small as this bound.
    yield Cell("zlm", "gaussian", CONFIDENCE, n=1000)
    yield Cell("zlrm", "binomial", CONFIDENCE, n=1000)
