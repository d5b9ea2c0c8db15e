"""The result of ``test_proportional_hazards``."""

from pyfairml.display.document import Shown, Summary
from pyfairml.display.tables import Table, count, pvalue, statistic
from pyfairml.fitted.model import FittedModel
from pyfairml.fitted.survival import TimeTrend, cox_parts


class ProportionalHazardsTest(Shown):
    """A test, for each term and for all together, that its hazard ratio is constant in time.

    Attributes:
        table: The χ² ``statistic``, ``pvalue`` and ``df`` of each term, and then of ``"Overall"``.
        transform: The function of time along which a trend was sought.
    """

    def __init__(self, model: FittedModel, transform: str) -> None:
        self.table, self.transform = TimeTrend.of(model, transform).tests(), transform
        self._notes = [
            f"A small p-value says that the term's hazard ratio has a trend in time ({transform}), "
            "in the fit with no bound. plot('schoenfeld') shows it."
        ]
        has_clusters = model.layout.has_groups and not cox_parts(model)[2].has_persons
        if has_clusters or (model.design.weights and not model.layout.frequency):
            self._notes.append(
                "Like R's cox.zph, this test does not allow for clusters or sampling weights, so "
                "its p-values may be too small."
            )

    def summary(self) -> Summary:
        """The same as a table."""
        rows = [
            [label, statistic(value), count(df), pvalue(p)]
            for label, value, p, df in self.table.itertuples(name=None)
        ]
        table = Table(rows, "lrrr", ["", "chi2", "df", "P>chi2"])
        return Summary("Test of Proportional Hazards", [table], self._notes)
