"""The one class that every fitting function returns."""

from typing import Self

from pyfairml.fitted.model import FittedModel
from pyfairml.results.estimates import Estimates
from pyfairml.results.fairness import FairnessMembers
from pyfairml.results.inference import Inference
from pyfairml.results.plots import Plots
from pyfairml.results.review import Review
from pyfairml.results.saving import Saving
from pyfairml.results.tables import Tables
from pyfairml.results.use import Use


class Results(Estimates, FairnessMembers, Inference, Use, Tables, Plots, Review, Saving):
    """A fitted fair model. Fitting functions make it; its members follow statsmodels.

    A member that has no meaning for the model raises an error that says what to use instead.
    """

    def __init__(self, trained: FittedModel) -> None:
        self._trained = trained

    def fit(self) -> Self:
        """Return this object, which is already fitted."""
        return self

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings and notes on the data and the fit, as shown under the summary."""
        return tuple(note.text for note in self._trained.notes)

    def __repr__(self) -> str:
        trained = self._trained
        fairness = trained.fit.fairness
        bound = "" if fairness.bound is None else f" (bound {fairness.bound:g})"
        return (
            f"<Results of {trained.estimator.name}({trained.design.formula!r}): "
            f"{fairness.definition} = {fairness.value:.4g}{bound}, {self.nobs:,} observations>"
        )
