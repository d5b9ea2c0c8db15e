"""A model over a grid of r."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.api.common import Plan, plan
from pyfairml.core.arguments import check_bound
from pyfairml.core.errors import InfeasibleError, InputError, Note, announce
from pyfairml.display.plots.profiles import plot_profile
from pyfairml.fitted.measured import held_out_rows
from pyfairml.fitted.profile import Profile
from pyfairml.results import Results
from pyfairml.selection.notes import bounds_text, notes_along_r


def is_list(value: object) -> bool:
    """Whether a value is a list, a tuple, a range or an array of values."""
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, list | tuple | range | pd.Index)


def check_grid(r: Any) -> list[float]:
    """The distinct bounds in rising order, without the rounding errors of ``np.arange``."""
    several = is_list(r) or isinstance(r, pd.Series | set | Iterator)
    values = list(r) if several else [r]
    if not values or any(map(is_list, values)):
        raise InputError("r must be a flat list of one or more bounds, as in r=[0, 0.05, 0.1, 1].")
    rounded = (float(f"{v:.14g}") if isinstance(v, float) else v for v in values)
    return sorted(set(map(check_bound, rounded)))


def path(
    model: Any,
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: Any = None,
    **arguments: Any,
) -> "Path":
    """Fit a model at every r of a grid. The fits share the encoding, and start from one another.

    Args:
        model: A fitting function, such as ``pf.frrm``, or its name.
        formula: As for that function.
        data: Likewise.
        sensitive: Likewise.
        r: The bounds; by default 0 to 1 in steps of 0.02. One that cannot be met is marked.
        **arguments: The model's other arguments.

    Raises:
        InfeasibleError: No r of the grid can be met.
    """
    grid = [k / 50 for k in range(51)] if r is None else check_grid(r)
    try:
        planned = plan(model, formula, sensitive=sensitive, r=grid[-1], **arguments)
    except InputError as error:
        # The model's own complaint says nothing of why r is there, or of where lists may go.
        if str(error).startswith("Give only one of") or any(
            is_list(value) and str(error).startswith(name) for name, value in arguments.items()
        ):
            raise InputError(
                f"{error} A path varies r alone; cross_validate takes other grids."
            ) from None
        raise
    profile = Profile.of(planned.estimator, planned.prepare(data), grid)
    notes = [
        *profile.sample.notes,
        *notes_along_r({r: fit.notes for r, fit in profile.fits.items()}),
    ]
    if unmet := list(profile.infeasible):
        text = f"The path has no fit at {bounds_text(unmet)}. {profile.infeasible[unmet[-1]]}"
        notes.append(Note(text))
    announce(notes)
    return Path(planned, profile, notes)


class Path:
    """A model fitted over a grid of r. ``path[r]`` is the ``Results`` at one value.

    Iterating gives each r that has a fit, in rising order.
    """

    def __init__(self, planned: Plan, profile: Profile, notes: Sequence[Note]) -> None:
        self._plan, self._profile, self._notes = planned, profile, tuple(notes)
        self._results: dict[float, Results] = {}

    @property
    def r(self) -> np.ndarray:
        """The grid, in rising order, with any values that cannot be met."""
        return self._profile.index.to_numpy()

    @property
    def binds_below(self) -> float | None:
        """The r from which the bound changes nothing, or ``None`` if the grid stops short of it."""
        return self._profile.binds_below

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, with a row for each r. For classes, columns are (class, term)."""
        return self._profile.coefficients()

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings and notes on the data and the fits."""
        return tuple(dict.fromkeys(note.text for note in self._notes))

    def to_frame(
        self, data: Any = None, *, weights: Any = None, offset: Any = None, exposure: Any = None
    ) -> pd.DataFrame:
        """For each r: whether it is feasible and binds, the unfairness, losses and penalties.

        The unfairness, its components and the losses are measured on ``data``, or by default on
        the training rows. The other arguments are those of ``Results.unfairness``.
        """
        return self._on(data, weights, offset, exposure).frame()

    def plot(
        self,
        kind: str = "coefficients",
        *,
        data: Any = None,
        ax: Any = None,
        label: str | None = None,
        loss: str | None = None,
        measure: str | None = None,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Any:
        """Draw the path, and return the matplotlib figure.

        Args:
            kind: ``"coefficients"``, ``"constraints"``, ``"rmse"``, ``"precision-recall"`` or any
                ``"loss"`` against r; or ``"tradeoff"``, the loss against the unfairness.
            data: Held-out rows to measure on.
            ax: The axes to draw on: for coefficients, one for each class. Several paths and
                cross-validations can share those of a trade-off plot.
            label: This path's name in the legend.
            loss: One of the losses in ``to_frame``; by default the customary one.
            measure: The trade-off's x axis: the model's own ``"unfairness"``, or ``"dp"`` or
                ``"eo"``, FACIL's measures of dependence, which mean the same for every model.
            weights: Those of ``data``, if they are not a column of it.
            offset: Likewise.
            exposure: Likewise.
        """
        profile = self._on(data, weights, offset, exposure)
        return plot_profile(profile, kind, ax, label=label, loss=loss, measure=measure)

    def _on(self, data: Any, weights: Any, offset: Any, exposure: Any) -> Profile:
        design = self._profile.sample.design
        rows = held_out_rows(design, data, weights=weights, offset=offset, exposure=exposure)
        if rows is None:
            return self._profile
        profile = replace(self._profile, held_out=rows)
        announce(notes_along_r(profile.notes))
        return profile

    def __getitem__(self, r: float) -> Results:
        profile, wanted = self._profile, check_bound(r)
        nearest = float(self.r[np.abs(self.r - wanted).argmin()])
        if not np.isclose(nearest, wanted, rtol=1e-7, atol=0):
            raise InputError(
                f"r = {wanted:g} is not on the path's grid; the nearest is {nearest:g}. Use that, "
                "or fit the model at the r that you want."
            )
        if reason := profile.infeasible.get(nearest):
            raise InfeasibleError(str(reason), reason.lowest)
        if nearest not in self._results:
            estimator, fit = profile.estimator.at(nearest), profile.fits[nearest]
            self._results[nearest] = self._plan.results(estimator, profile.sample, fit)
        return self._results[nearest]

    def __iter__(self) -> Iterator[float]:
        return iter(self._profile.fits)

    def __len__(self) -> int:
        return len(self._profile.fits)

    def __repr__(self) -> str:
        profile, limit = self._profile, self.binds_below
        facts = [bounds_text(list(self.r))]
        facts += [f"{len(profile.infeasible)} infeasible"] if profile.infeasible else []
        facts += [] if limit is None else [f"binds below r = {limit:.4g}"]
        call = f"{profile.estimator.name}({profile.sample.design.formula!r})"
        return f"<Path of {call}: {'; '.join(facts)}>"
