"""Any model, fitted so that its bound holds for the ordinary rows and not by way of a few others.

A fit misses the aim on some rows if ``Estimator.excess`` is over 1 there. The steps are:

1. Separated levels are set aside if they are small, and otherwise kept under a prior. If the fit
   then misses the aim with those rows or without them, the other way is tried, and then both under
   ever tighter priors.
2. If the fit misses the aim without its nearly separated levels, they join those of step 1. If it
   misses the aim without its wild rows, they are set aside.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import ConvergenceError, InputError, Note, listing
from pyfairml.core.types import Array, Mask
from pyfairml.engines.basis import Dropped, dropped
from pyfairml.engines.newton import SeparationError, has_events
from pyfairml.engines.separation import PRIOR_SD, column_effects
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.fairness.set_aside import Rule, SetAside, marked, without
from pyfairml.fairness.value import Fairness
from pyfairml.families.pointwise import Pointwise
from pyfairml.inference.estimator import Estimator, Fit, Wrapper, aim, sensitive_share
from pyfairml.models.likelihood import LikelihoodFit, LikelihoodModel
from pyfairml.models.safeguards.levels import (
    Outcomes,
    Separated,
    diverged,
    estimate_along,
    is_representative,
    lost_columns,
    separated_along,
)
from pyfairml.models.safeguards.wild import Wild, wild_inputs, wild_scores
from pyfairml.responses.base import rows_text
from pyfairml.rows.block import Block, Linear, constant
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

_PRIOR_SDS = tuple(PRIOR_SD / 2.0**step for step in range(16))
_MOST_ROUNDS = 8
# Wild rows with more than this share of the weight are too many to be exempt from the bound.
_FEW = 0.02
_UNEVEN = Note(
    "The separated rows differ so much from the others that no fit was found to meet the bound "
    "both with them and without them. This is the nearest. Merge their levels with similar ones."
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
        return _Procedure(self.inner, rows, start and (start.set_aside.core or start)).fit(self)

    def rebound(self, fit: Fit, rows: Rows) -> Fit:
        is_shared = isinstance(fit.solver, _Procedure) and fit.solver.rows is rows
        return fit.solver.fit(self) if is_shared else self.fit(rows, fit)

    def as_fitted(self, fit: Fit, rows: Rows) -> tuple[Estimator, Fit, Rows]:
        core, inner = fit.set_aside.core or fit, replace(self.inner, cov_type=self.cov_type)
        if isinstance(core, LikelihoodFit):
            inner = replace(inner, prior=core.prior)  # type: ignore[call-arg]
        is_shared = isinstance(fit.solver, _Procedure) and fit.solver.rows is rows
        rules = fit.set_aside.rules
        return inner, core, fit.solver.without(rules) if is_shared else without(rows, rules)

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        ordinary = self._ordinary(fit, rows)
        found, count = (
            self.inner.unfairness(fit, ordinary),
            rows.layout.n_rows - ordinary.layout.n_rows,
        )
        text = (
            f"This leaves out {rows_text(count)} with extreme values, which would decide it alone."
        )
        return replace(found, notes=(*found.notes, Note(text))) if count else found

    def unfairness_influence(self, fit: Fit, rows: Rows) -> UnfairnessInfluence | None:
        return self.inner.unfairness_influence(fit, self._ordinary(fit, rows))

    def _ordinary(self, fit: Fit, rows: Rows) -> Rows:
        """Any rows, less their wild ones if those would distort a fit's unfairness there."""
        inputs = [] if self.outliers == "keep" else wild_inputs(rows, of_predictors=False)
        scores = [] if self.outliers == "keep" else wild_scores(rows, fit.link)
        for rules in _tiers(scores, inputs):
            ordinary = without(rows, rules)
            if not is_representative(ordinary, rows):
                continue
            pairs = [[sensitive_share(part, fit.link) for part in (rows, ordinary)]]
            if inputs and inputs[0] in rules:
                pairs.append([self.inner.unfairness(fit, part).value for part in (rows, ordinary)])
            if not all(max(pair) <= aim(abs(min(pair))) for pair in pairs):
                return ordinary
        return rows


def _tiers(scores: list[Wild], inputs: list[Wild]) -> list[list[Wild]]:
    """The sets of wild rows to try without, the fewest first. One kind can hide another."""
    return (
        [[rule] for rule in scores + inputs] + [[scores[-1], *inputs]]
        if scores and inputs
        else [[rule] for rule in scores + inputs]
    )


class _Procedure:
    """The steps on one sample. It keeps its latest fits, so that a path shares their work."""

    def __init__(self, model: Estimator, rows: Rows, start: Fit | None) -> None:
        self.rows, self._start = rows, start
        self._model = model if isinstance(model, LikelihoodModel) else None
        columns = self._model.columns(rows.layout) if self._model else np.zeros(0, np.intp)
        self._columns, self._outcomes = columns, Outcomes(rows, columns)
        self._separated = self._outcomes.separated(bool(self._model and not self._model.lambda_))
        self._subsets: dict[Any, Rows] = {}
        self._cores: dict[Any, tuple[Rows, Fit]] = {}
        self._is_tame = False

    def without(self, rules: Sequence[Rule]) -> Rows:
        """The sample less some rows. The same rows, however marked, give the same object."""
        if not rules:
            return self.rows
        key = tuple(self.rows.each(partial(_packed, tuple(rules))))
        if key not in self._subsets:
            self._subsets[key] = without(self.rows, rules)
        return self._subsets[key]

    @cached_property
    def _wild_inputs(self) -> list[Wild]:
        return wild_inputs(self.rows)

    def fit(self, settings: Safeguarded) -> Fit:
        """The fit at the bound or the penalty of some settings."""
        model, sets_aside = settings.inner, settings.outliers != "keep" and settings.r != 1
        try:
            fit, held, wild = *self._held(model, self._separated, []), []
        except ConvergenceError:
            wild = self._wild_inputs if sets_aside else []
            if not (wild and is_representative(self.without(wild), self.rows)):
                raise
            fit, held = self._held(model, self._separated, wild)
        for _ in range(_MOST_ROUNDS if sets_aside and fit.fairness.bound is not None else 0):
            found = next(self._refits(model, fit, held, wild), None)
            if found is None:
                break
            fit, held, wild = found
        # Only what this fit rests on is kept, since each subset is a copy of the rows.
        used = self.without(fit.set_aside.rules)
        self._subsets = {key: rows for key, rows in self._subsets.items() if rows is used}
        self._cores = {k: v for k, v in self._cores.items() if v[0] is used or v[0] is self.rows}
        return replace(fit, solver=self)

    def _refits(
        self, model: Estimator, fit: Fit, held: list[Separated], wild: list[Wild]
    ) -> Iterator[tuple[Fit, list[Separated], list[Wild]]]:
        """Step 2: the fits in which rows that carry this one's bound no longer do."""
        rules = fit.set_aside.rules
        fitted, usable = self.without(rules), self.without(wild)
        nearly = self._outcomes.nearly_separated(fit.link, held)
        if nearly and self._excess(model, fit, fitted, self.without([*rules, *nearly])) > 1:
            yield *self._held(model, held + nearly, wild), wild
        scores = [] if self._is_tame else wild_scores(fitted, fit.link)
        # A kernel's scores are dear, and its bound cannot single out a row that was not far out.
        self._is_tame = not (scores or self._model)
        inputs = [rule for rule in self._wild_inputs if rule not in wild]
        for more in _tiers(scores, inputs):
            ordinary = self.without([*rules, *more])
            before = self._excess(model, fit, fitted, ordinary)
            if before <= 1 or not is_representative(ordinary, self.rows):
                continue
            lost, directions = lost_columns(ordinary, fitted, self._columns)
            if len(lost) and has_events(self.rows.layout):
                centre = moments(ordinary).mean[: len(directions) - 1]
                part = separated_along(usable, Linear(centre, directions), lost)
                if part.can_carry and part.names not in [known.names for known in held]:
                    yield *self._held(model, [*held, replace(part, is_small=True)], wild), wild
            with suppress(InputError):
                refit, now_held = self._held(model, held, wild + more)
                kept = self.without(refit.set_aside.rules)
                helps = model.excess(refit, kept, kept) <= max(before / 1.5, 1)
                # Whole levels and many rows are people, not slips: the bound must cover them too.
                share = 1 - ordinary.layout.nobs / fitted.layout.nobs
                are_slips = share <= _FEW and len(lost) == 0
                level = max(
                    model.allowed_share, share * (len(lost) == 0), sensitive_share(usable, fit.link)
                )
                is_exempt = are_slips or any(rule in inputs for rule in more)
                if helps and (is_exempt or sensitive_share(usable, refit.link) <= aim(level)):
                    yield refit, now_held, wild + more

    def _excess(self, model: Estimator, fit: Fit, fitted: Rows, rows: Rows) -> float:
        """``Estimator.excess``, or 0 on rows that are the fitted ones, or too few to judge by."""
        if rows is fitted or rows.layout.nobs < self.rows.layout.nobs / 10:
            return 0.0
        return model.excess(fit, fitted, rows)

    def _held(
        self, model: Estimator, held: list[Separated], wild: list[Wild]
    ) -> tuple[Fit, list[Separated]]:
        """Step 1: the fit without the wild rows, and all the separated terms that it has met."""
        while True:
            try:
                return self._least_restrained(model, held, wild), held
            except SeparationError as error:
                held = [*held, diverged(self.without(wild), error, held)]
                if not wild:
                    self._separated = [*self._separated, held[-1]]

    def _least_restrained(self, model: Estimator, held: list[Separated], wild: list[Wild]) -> Fit:
        carriers = [part for part in held if part.can_carry]
        small = [part for part in carriers if part.is_small]
        choices = [
            list(aside)
            for aside in dict.fromkeys(map(tuple, (small, carriers, [])))
            if not aside or is_representative(self.without([*wild, *aside]), self.rows)
        ]
        tried: list[tuple[float, Fit]] = []
        for sd in _PRIOR_SDS:
            for aside in choices:
                with suppress(*[InputError] * bool(aside)):
                    fit = self._fit(model, held, aside, wild, sd)
                    if not carriers or fit.fairness.bound is None or model.r == 1:
                        return fit
                    fitted = self.without([*wild, *aside])
                    exact = [part for part in carriers if part in self._separated]
                    ends = {self.without([*wild, *parts]) for parts in ([], exact, carriers)}
                    tried.append(
                        (max(self._excess(model, fit, fitted, rows) for rows in ends), fit)
                    )
                    if tried[-1][0] <= 1:
                        return fit
        least = min(excess for excess, _ in tried)
        fit = next(fit for excess, fit in tried if excess < 1.1 * least)
        return replace(fit, notes=(_UNEVEN, *fit.notes))

    def _fit(
        self,
        model: Estimator,
        held: list[Separated],
        aside: list[Separated],
        wild: list[Wild],
        sd: float,
    ) -> Fit:
        """The fit with some separated terms set aside, and the others under a prior."""
        rules = (*wild, *aside)
        kept, restrained = self.without(rules), [part for part in held if part not in aside]
        sds = tuple(sd if part.can_carry else PRIOR_SD for part in restrained)
        if restrained:
            parts = [part.effects(kept) / each for part, each in zip(restrained, sds, strict=True)]
            model = replace(model, prior=np.vstack(parts) * self._prior_scale)  # type: ignore[call-arg]
        key = id(kept), tuple(part.names for part in restrained), sds
        known = self._cores.get(key)
        core = model.rebound(known[1], kept) if known else model.fit(kept, self._start)
        self._cores[key] = kept, core
        counts = SetAside.count(self.rows, rules)
        fit = replace(core, set_aside=SetAside(counts, rules, tuple(wild), core))
        if rules and isinstance(fit, LikelihoodFit):
            fit = self._with_lost_columns(fit, aside, wild, sd)
        return replace(fit, notes=(*_notes(fit, aside, restrained, sd), *fit.notes))

    def _with_lost_columns(
        self, fit: LikelihoodFit, aside: list[Separated], wild: list[Wild], sd: float
    ) -> LikelihoodFit:
        """Estimate what only the set-aside rows determine, with the rest of η as an offset."""
        rows, family, kept = self.rows, fit.family, self.without(fit.set_aside.rules)
        lost, directions = lost_columns(kept, rows, self._columns)
        lost_at = lost >= rows.layout.q
        if not lost_at.all() or len(lost) == 0:
            return fit
        covered = np.concatenate([lost[:0], *(part.columns for part in aside)])
        others = column_effects(rows, np.setdiff1d(lost, covered))
        prior = np.vstack([*(part.effects(rows) for part in aside), others])
        # Rows that the directions do not move matter only through risk sets.
        moved = partial(
            _is_moved, fit.centre, directions, tuple(wild), isinstance(family, Pointwise)
        )
        strength = self._prior_scale / sd
        linear = estimate_along(family, rows.where(moved), fit.linear, directions, prior, strength)
        notes: list[Note] = []
        for note in fit.notes:
            if isinstance(note, Dropped):
                notes += dropped(rows.layout, np.setdiff1d(note.columns, lost), note.reason)
            else:
                notes.append(note)
        set_aside = replace(fit.set_aside, directions=directions, prior=prior * strength)
        return replace(
            fit.with_columns(linear, lost, kept), notes=tuple(notes), set_aside=set_aside
        )

    @cached_property
    def _prior_scale(self) -> float:
        """What turns an effect in prior sd into the root of a deviance. Amounts need no prior."""
        assert self._model is not None
        family, rows = self._model.family, self.rows
        if not has_events(rows.layout):
            return 0.0
        null, scale = family.null(rows), 1.0
        if family.has_scale:
            scale = family.likelihood(rows, constant(null.intercept), rows.layout.nobs).scale
        return float(np.sqrt(scale) / null.unit)


def _packed(rules: Sequence[Rule], block: Block) -> bytes:
    return np.packbits(marked(rules, block)).tobytes()


def _is_moved(
    centre: Array, directions: Array, wild: Sequence[Rule], is_pointwise: bool, block: Block
) -> Mask:
    moved = np.abs(block.columns.dot(directions[1:], centre)).max(axis=1) > 1e-7
    return moved if is_pointwise else moved | ~marked(wild, block)


def _notes(
    fit: Fit, aside: Sequence[Separated], restrained: Sequence[Separated], sd: float
) -> Iterator[Note]:
    prior = f"a normal prior with sd {sd:.2g}"
    n_wild = sum(
        fit.set_aside.counts.get(reason, 0) for reason in {r.reason for r in fit.set_aside.wild}
    )
    if n_wild:
        yield Note(
            f"Set aside {rows_text(n_wild)} with extreme values, without which the first fit broke "
            "the bound. See set_aside, and check those values."
        )
    if aside:
        yield Note(
            f"Separation: the response is all but fixed in {_named(aside)}. The bound is imposed "
            f"without those {rows_text(sum(fit.set_aside.counts.values()) - n_wild)}, which "
            f"set_aside lists, and their effects are then estimated under {prior}."
        )
    if restrained:
        yield Note(
            f"Separation: some outcome never or hardly ever occurs with {_named(restrained)}, so "
            f"those effects have {prior}."
        )


def _named(parts: Sequence[Separated]) -> str:
    return listing(dict.fromkeys(name for part in parts for name in part.names))
