"""Any model, fitted so that its bound holds for the ordinary rows and not by way of a few others.

A fit misses the aim on some rows if ``Estimator.excess`` is over 1 there. The steps are:

1. Separated levels are set aside if they are small, and otherwise kept under a prior. If the fit
   then misses the aim with those rows or without them, the other way is tried, and then both under
   ever tighter priors, and last the best of those under ever tighter bounds.
2. If the fit misses the aim without its distant levels, they join those of step 1. If it
   misses the aim without its wild rows, a tighter bound is tried, and then they are set aside.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any
from zlib import crc32

import numpy as np

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import (
    ConvergenceError,
    FairModelError,
    InfeasibleError,
    InputError,
    Note,
    listing,
)
from pyfairml.core.types import Array, Mask
from pyfairml.engines.basis import Dropped, dropped
from pyfairml.engines.newton import SeparationError, has_events
from pyfairml.engines.separation import PRIOR_SD, column_effects, diverging_columns
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.fairness.set_aside import Rule, SetAside, count, marked, without
from pyfairml.fairness.value import Fairness
from pyfairml.families.pointwise import Pointwise
from pyfairml.inference.estimator import (
    Estimator,
    Fit,
    LinearFit,
    Wrapper,
    aim,
    score_cov,
    sensitive_share,
)
from pyfairml.models.likelihood import LikelihoodFit, LikelihoodModel
from pyfairml.models.safeguards import levels
from pyfairml.models.safeguards.levels import Separated, is_representative, lost_columns
from pyfairml.models.safeguards.wild import wild_inputs, wild_scores
from pyfairml.responses.base import rows_text
from pyfairml.rows.block import Block, Linear, constant
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

_MOST_ROUNDS = 8
# Wild rows with more than this share of the weight are too many to be exempt from the bound.
_FEW = 0.02
_UNEVEN = Note(
    "The separated rows differ so much from the others that no fit was found to meet the bound "
    "both with them and without them. This is the nearest.",
    advice="Merge their levels with similar ones.",
)


@dataclass(frozen=True, kw_only=True)
class Safeguarded(Wrapper):
    """A model's settings, with what to do about wild rows: ``"set-aside"`` or ``"keep"``."""

    outliers: str = "set-aside"

    @classmethod
    def of(cls, inner: Estimator, outliers: object = "set-aside") -> "Safeguarded":
        """Check the ``outliers`` argument of a fitting function."""
        chosen = check_choice("outliers", outliers, ("set-aside", "keep"))
        return cls(r=inner.r, cov_type=inner.cov_type, inner=inner, outliers=chosen)

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), "outliers": self.outliers}

    def fit(self, rows: Rows, start: Fit | None = None) -> Fit:
        # What a solver found to be separated, only a fit from scratch would find again.
        found = [rule for rule in start.set_aside.held if not rule.is_counted] if start else []
        start = None if found or not start else start.set_aside.core or start
        return _Procedure(self.inner, rows, start).fit(self)

    def rebound(self, fit: Fit, rows: Rows) -> Fit:
        is_shared = isinstance(fit.solver, _Procedure) and fit.solver.rows is rows
        return fit.solver.fit(self) if is_shared else self.fit(rows, fit)

    def as_fitted(self, fit: Fit, rows: Rows) -> tuple[Estimator, Fit, Rows]:
        core, inner = fit.set_aside.core or fit, replace(self.inner, cov_type=self.cov_type)
        if isinstance(core, LikelihoodFit):
            r = inner.r and core.fairness.bound  # which may have been tightened
            inner = replace(inner, r=r, prior=core.prior)  # type: ignore[call-arg]
        is_shared = isinstance(fit.solver, _Procedure) and fit.solver.rows is rows
        rules = fit.set_aside.rules
        return inner, core, fit.solver.without(rules) if is_shared else without(rows, rules)

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        ordinary = self.ordinary(fit, rows)
        found = self.inner.unfairness(fit, ordinary)
        left = rows.layout.n_rows - ordinary.layout.n_rows
        text = (
            f"This leaves out {rows_text(left)} with extreme values, which would decide it alone."
        )
        return replace(found, notes=(*found.notes, Note(text))) if left else found

    def unfairness_influence(self, fit: Fit, rows: Rows) -> UnfairnessInfluence | None:
        return self.inner.unfairness_influence(fit, self.ordinary(fit, rows))

    def ordinary(self, fit: Fit, rows: Rows) -> Rows:
        if self.outliers == "keep":
            return rows
        inputs, q = wild_inputs(rows, of_predictors=False), rows.layout.q
        for rules in _tiers(wild_scores(rows, fit), inputs):
            others = without(rows, rules)
            if not is_representative(others, rows):
                continue
            pairs = [[sensitive_share(part, fit) for part in (rows, others)]]
            if inputs and inputs[0] in rules:
                pairs.append([self.inner.unfairness(fit, part).value for part in (rows, others)])
            # Pooled over folds, a swollen variance would outweigh the other folds.
            whole, left = (np.trace(score_cov(part, fit)[q:, q:]) for part in (rows, others))
            if whole > 4 * left > 0 or not all(max(two) <= aim(abs(min(two))) for two in pairs):
                return others
        return rows


def _tiers(scores: list[Rule], inputs: list[Rule]) -> list[list[Rule]]:
    """The sets of wild rows to try without, the fewest first. One kind can hide another."""
    both = [[scores[-1], *inputs]] if scores and inputs else []
    return [[rule] for rule in scores + inputs] + both


class _Procedure:
    """The steps on one sample. It keeps the latest fit's work, so that a path shares it."""

    def __init__(self, model: Estimator, rows: Rows, start: Fit | None) -> None:
        self.rows, self._start = rows, start
        self._model = linear = model if isinstance(model, LikelihoodModel) else None
        self._columns = linear.columns(rows.layout) if linear else np.zeros(0, np.intp)
        self._counts = levels.count_events(rows, self._columns)
        ridge = bool(linear and linear.lambda_)
        self._separated = levels.separated_levels(rows.layout, self._counts, not ridge)
        self._amounts = levels.separated_amounts(rows) if ridge and has_events(rows.layout) else []
        self._known: dict[Any, Any] = {}
        self._earlier: dict[Any, Any] = {}

    def _once(self, key: Any, compute: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = self._earlier[key] if key in self._earlier else compute()
        return self._known[key]

    def without(self, rules: Sequence[Rule]) -> Rows:
        """The sample less some rows. The same rows, however marked, give the same object."""
        if not rules:
            return self.rows
        key = self._once(frozenset(rules), lambda: self.rows.sum(partial(_checksum, tuple(rules))))
        return self._once(tuple(key), lambda: without(self.rows, rules))

    @cached_property
    def _wild_inputs(self) -> list[Rule]:
        return wild_inputs(self.rows)

    def fit(self, settings: Safeguarded) -> Fit:
        """The fit at the bound or the penalty of some settings."""
        self._known, self._earlier = {}, self._earlier | self._known
        model, sets_aside = settings.inner, settings.outliers != "keep"
        try:
            fit = self._held(model, self._separated, [])
        except (ConvergenceError, InfeasibleError):
            wild = self._wild_inputs if sets_aside else []
            if not (wild and is_representative(self.without(wild), self.rows)):
                raise
            fit = self._held(model, self._separated, wild)
        is_bounded = fit.fairness.bound is not None and model.r != 1
        for _ in range(_MOST_ROUNDS if sets_aside and is_bounded else 0):
            if (refit := self._refit(model, fit)) is None:
                break
            fit = refit
        if not self._earlier:  # a lone fit keeps no copy of the rows but its own
            used = {self.rows, self.without(fit.set_aside.rules)}
            self._known = {
                key: value
                for key, value in self._known.items()
                if all(item in used for item in (*key, value) if isinstance(item, Rows))
            }
        self._earlier = {}
        if model.r and fit.fairness.bound != model.r:
            text = (
                f"The bound was tightened to {fit.fairness.bound:.3g}, so that it holds both with "
                "and without the rows whose scores are most extreme."
            )
            notes = (Note(text, warn=False), *fit.notes)
            fit = replace(fit, fairness=replace(fit.fairness, bound=model.r), notes=notes)
        return replace(fit, solver=self)

    def _refit(self, model: Estimator, fit: Fit) -> Fit | None:
        """Step 2: a fit in which rows that carry this one's bound no longer do, if any do."""
        rules, held, wild = fit.set_aside.rules, fit.set_aside.held, fit.set_aside.wild
        fitted, usable = self.without(rules), self.without(wild)

        def suspects() -> tuple[list[Separated], list[Rule]]:
            nearly = levels.distant_levels(self.rows, self._counts, fit.link, held)
            return nearly + [p for p in self._amounts if p not in held], wild_scores(fitted, fit)

        # A kernel's scores are dear, so the rows that are wild at one bound stand for all bounds.
        scores_key = fit.linear.coefs.tobytes() if isinstance(fit, LinearFit) else None
        nearly, scores = self._once((fitted, len(held), scores_key), suspects)
        if nearly and self._excess(model, fit, self.without([*rules, *nearly])) > 1:
            return self._held(model, [*held, *nearly], wild)
        inputs = [rule for rule in self._wild_inputs if rule not in wild]
        for more in _tiers(scores, inputs):
            ordinary = self.without([*rules, *more])
            before = self._excess(model, fit, ordinary)
            if before <= 1 or not is_representative(ordinary, self.rows):
                continue
            lost, directions = lost_columns(ordinary, fitted, self._columns)
            if len(lost) and has_events(self.rows.layout):
                centre = moments(ordinary).mean[: len(directions) - 1]
                part = levels.separated_along(usable, Linear(centre, directions), lost, 1e-6)
                if part.can_carry and part.names not in [known.names for known in held]:
                    return self._held(model, [*held, replace(part, is_small=True)], wild)
            # A long tail with no gap is real data, so a somewhat tighter bound is tried first.
            if model.r and before < 2.5 and not inputs and len(lost) == 0:
                with suppress(FairModelError):
                    refit = self._held(model.at(model.r / (1.2 * before)), held, wild)
                    if self._excess(model, refit, ordinary) <= 1:
                        return refit
            with suppress(InputError):
                refit = self._held(model, held, [*wild, *more])
                kept = self.without(refit.set_aside.rules)
                if model.excess(refit, kept, kept) > max(before / 1.5, 1):
                    continue
                # Whole levels and many rows are people, not slips: the bound must cover them too.
                share = 1 - ordinary.layout.nobs / fitted.layout.nobs
                if (share <= _FEW and len(lost) == 0) or set(more) & set(inputs):
                    return refit
                level = max(model.allowed_share, sensitive_share(usable, fit))
                if sensitive_share(usable, refit) <= aim(level if len(lost) else max(level, share)):
                    return refit
        return None

    def _excess(self, model: Estimator, fit: Fit, rows: Rows) -> float:
        """``Estimator.excess``, or 0 on rows that are the fitted ones, or too few to judge by."""
        fitted = self.without(fit.set_aside.rules)
        if rows is fitted or rows.layout.nobs < self.rows.layout.nobs / 10:
            return 0.0
        return model.excess(fit, fitted, rows)

    def _held(self, model: Estimator, held: Sequence[Separated], wild: Sequence[Rule]) -> Fit:
        """Step 1: the fit without the wild rows, with any further separated terms that it meets."""
        while True:
            try:
                return self._least_restrained(model, held, wild)
            except SeparationError as error:
                found = [part for part in held if not part.is_counted]
                rows, known = self.without(wild), [p.columns for p in found if not p.can_carry]
                columns = diverging_columns(rows, error, np.concatenate([[], *known]))
                amounts = [p for p in levels.separated_amounts(rows) if {*p.columns} == {*columns}]
                (part,) = amounts or [levels.separated_along(rows, error.direction, columns, 1e-3)]
                # Columns that diverge again, once their first rows are set aside, keep the prior.
                is_again = any(set(part.names) <= set(other.names) for other in found)
                held = [*held, replace(part, can_carry=False) if is_again else part]
                if not wild:
                    self._separated = [*self._separated, held[-1]]

    def _least_restrained(
        self, model: Estimator, held: Sequence[Separated], wild: Sequence[Rule]
    ) -> Fit:
        carriers = tuple(part for part in held if part.can_carry)
        exact = tuple(part for part in carriers if part in self._separated)
        counted = tuple(part for part in exact if part.is_counted)

        def is_allowed(aside: Sequence[Separated]) -> bool:
            kept = self.without([*wild, *aside])
            return not aside or self._once((kept,), lambda: is_representative(kept, self.rows))

        def attempts() -> Iterator[tuple[Estimator, Sequence[Separated], float]]:
            # The last prior outweighs all the rows.
            for sd in PRIOR_SD / 2 ** np.arange(np.log2(25 * np.sqrt(self.rows.layout.nobs))):
                yield from ((model, aside, sd) for aside in filter(is_allowed, choices))
            best = {aside: sd for *_, aside, sd in sorted(tried, key=lambda t: -t[0])}
            for factor, (aside, sd) in product((0.7, 0.4, 0.1), best.items()):
                if model.r and min(excess for excess, *_ in tried) > 1:
                    yield model.at(factor * model.r), aside, sd

        choices = dict.fromkeys(
            [tuple(part for part in carriers if part.is_small), carriers, exact, ()]
        )
        tried: list[tuple[float, Fit, Sequence[Separated], float]] = []
        for tighter, aside, sd in attempts():
            try:
                fit = self._fit(tighter, held, aside, wild, sd)
            except FairModelError as error:
                is_new = isinstance(error, SeparationError)
                if is_new or not (tried or (aside and isinstance(error, InputError))):
                    raise
                continue
            if not carriers or fit.fairness.bound is None or model.r == 1:
                return fit
            ends = [self.without([*wild, *parts]) for parts in ((), counted, exact, carriers)]
            *stated, other = (self._excess(model, fit, rows) for rows in ends)
            if max(*stated, other) <= 1:
                return fit
            # Rows that are only distant count for less.
            tried.append((max(*stated, other / 2), fit, aside, sd))
        least = min(excess for excess, *_ in tried)
        fit = next(fit for excess, fit, *_ in tried if excess <= max(least, min(1.1 * least, 1)))
        return replace(fit, notes=(*[_UNEVEN] * bool(least > 1), *fit.notes))

    def _fit(
        self,
        model: Estimator,
        held: Sequence[Separated],
        aside: Sequence[Separated],
        wild: Sequence[Rule],
        sd: float,
    ) -> Fit:
        """The fit with some separated terms set aside, and the others under a prior."""
        rules, kept = (*wild, *aside), self.without([*wild, *aside])
        sds = {part: sd if part.can_carry else PRIOR_SD for part in held if part not in aside}
        key = kept, tuple((part.names, each) for part, each in sds.items())
        if known := self._known.get(key) or self._earlier.get(key):
            core = model.rebound(known, kept)
        else:
            if sds:
                # An amount's prior is on its scale in all the rows, as all of them get its effect.
                scales = {True: kept, False: self.without(wild)}
                prior = np.vstack([p.effects(scales[p.is_counted]) / sds[p] for p in sds])
                model = replace(model, prior=prior * self._prior_scale)  # type: ignore[call-arg]
            core = model.fit(kept, self._start)
        self._known[key] = core
        counts = self._once(rules, lambda: count(self.rows, rules)) if rules else {}
        fit = replace(core, set_aside=SetAside(counts, rules, tuple(wild), tuple(held), core))
        if rules and isinstance(fit, LikelihoodFit):
            fit = self._with_lost_columns(fit, aside, sd)
        return replace(fit, notes=(*_notes(fit.set_aside, self._separated, sd), *fit.notes))

    def _with_lost_columns(
        self, fit: LikelihoodFit, aside: Sequence[Separated], sd: float
    ) -> LikelihoodFit:
        """Estimate what only the set-aside rows determine, with the rest of η as an offset."""
        rows, rules, kept = self.rows, fit.set_aside.rules, self.without(fit.set_aside.rules)
        find = partial(lost_columns, kept, rows, self._columns)
        lost, directions = self._once((kept, "lost"), find)
        if len(lost) == 0 or lost[0] < rows.layout.q:
            return fit

        def prepare() -> tuple[Rows, Array]:
            covered = np.concatenate([lost[:0], *(part.columns for part in aside)])
            others = column_effects(rows, np.setdiff1d(lost, covered))
            # Rows that the directions do not move matter only through risk sets.
            wild = None if isinstance(fit.family, Pointwise) else fit.set_aside.wild
            moved = rows.where(partial(_is_moved, Linear(fit.centre, directions), wild))
            return moved, np.vstack([*(part.effects(rows) for part in aside), others])

        (moved, prior), strength = self._once((rules, "moved"), prepare), self._prior_scale / sd
        linear = self._once(
            (rules, sd, fit.theta.tobytes()),
            lambda: levels.estimate_along(
                fit.family, moved, fit.linear, directions, prior, strength
            ),
        )
        notes = [note for note in fit.notes if not isinstance(note, Dropped)]
        for note in reversed([note for note in fit.notes if isinstance(note, Dropped)]):
            notes[:0] = dropped(rows.layout, np.setdiff1d(note.columns, lost), note.reason)
        set_aside = replace(fit.set_aside, directions=directions, prior=prior * strength)
        return replace(fit.with_columns(linear, lost, kept), notes=(*notes,), set_aside=set_aside)

    @cached_property
    def _prior_scale(self) -> float:
        """What turns an effect in prior sd into the root of a deviance. Amounts need no prior."""
        if not (self._model and has_events(self.rows.layout)):
            return 0.0
        family, rows = self._model.family, self.rows
        null, scale = family.null(rows), 1.0
        if family.has_scale:
            scale = family.likelihood(rows, constant(null.intercept), rows.layout.nobs).scale
        return float(np.sqrt(scale) / null.unit)


def _checksum(rules: Sequence[Rule], block: Block) -> list[int]:
    return [crc32(np.packbits(marked(rules, block)).tobytes())]


def _is_moved(directions: Linear, wild: Sequence[Rule] | None, block: Block) -> Mask:
    moved = np.abs(directions(block)).max(axis=1) > 1e-7
    return moved if wild is None else moved | ~marked(wild, block)


def _notes(found: SetAside, exact: Sequence[Separated], sd: float) -> Iterator[Note]:
    def cause(parts: Sequence[Separated]) -> str:
        lacking, far = (
            listing({name: 0 for part in parts if (part in exact) is kind for name in part.names})
            for kind in (True, False)
        )
        first = f"Separation: some outcome never occurs with {lacking}. " * bool(lacking)
        return first + f"The rows of {far} lie far enough out to carry the bound. " * bool(far)

    n_wild = sum(found.counts.get(reason, 0) for reason in {rule.reason for rule in found.wild})
    if n_wild:
        text = f"Set aside {rows_text(n_wild)} with extreme values, which would decide the fit."
        yield Note(text, advice="See set_aside, and check those values.")
    if aside := [part for part in found.held if part in found.rules]:
        yield Note(
            f"{cause(aside)}The bound is imposed without those "
            f"{rows_text(sum(found.counts.values()) - n_wild)}, and their effects are then "
            f"estimated under a normal prior with sd {sd:.2g}.",
            advice="set_aside lists them.",
        )
    if kept := [part for part in found.held if part not in found.rules]:
        yield Note(f"{cause(kept)}Those effects have a normal prior with sd {sd:.2g}.")
