"""What a reviewer asks for: an audit by group, and a report."""

import os
from typing import Any

from pyfairml.core.errors import announce
from pyfairml.evaluation.audit import Audit, Options, audit
from pyfairml.results.base import Members


class Review(Members):
    """What a reviewer asks for."""

    def audit(
        self,
        data: Any = None,
        *,
        by: Any = None,
        threshold: float | None = None,
        positive: Any = None,
        bins: Any = 4,
        intersections: bool = True,
        horizon: float | None = None,
        min_size: int = 30,
        permutations: int = 999,
        alpha: float = 0.05,
        random_state: int = 0,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Audit:
        """Measure predictions, errors and calibration in each group, and the gaps between groups.

        Beside the model stand the same one with no bound and the one that merely omits the
        sensitive attributes, both fitted to the training rows. A loaded model has them only
        if ``data`` holds those rows.

        Args:
            data: A table or the path of a file. By default, the training rows. If it lacks the
                response, only the predictions are audited.
            by: The attributes, by default the sensitive ones: any column's name, a Series, a list
                of those, or a dict of values by name.
            threshold: A row is selected if its prediction is above this. By default it is 0.5 for
                two classes; with more, the most probable class is selected; and other responses
                have no selection rates.
            positive: The class that counts as selected. By default, the event of a binary
                response, or else each class in turn.
            bins: For a number with over 10 values, how many bins of equal size to make, or their
                cut points; or a dict of those by attribute.
            intersections: Whether to cross each pair of attributes, and all of them.
            horizon: A Cox model's prediction is the probability of the event by this time. By
                default, the median of the distinct event times in training.
            min_size: Figures that rest on fewer rows are flagged as small.
            permutations: Their number in each test of dependence; 0 skips the tests.
            alpha: Intervals have level 1 − alpha.
            random_state: The seed of the permutations, and of any sampling of rows.
            weights: The weights of ``data``, if it lacks the column used in training.
            offset: Likewise.
            exposure: Likewise.
        """
        given = {key: value for key, value in locals().items() if key not in ("self", "data")}
        found = audit(self._trained, data, Options(**given))
        announce(found.notes)
        return found.result

    def report(
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        *,
        title: str | None = None,
        **options: Any,
    ) -> None:
        """Write a report for a reviewer: the model, its audit, what the bound costs, and the call.

        It states measurements, and makes no finding on fairness or lawfulness.

        Args:
            path: A ``.html`` file, which needs no other file and no network; or a ``.tex`` or
                ``.md`` file, whose figures go in a folder beside it, such as ``report_files``.
            data: The rows to audit and to measure on: a table, or the path of a file. By default,
                the training rows. Without it, a loaded model's report says which parts need it.
            title: The heading.
            **options: Any of the keywords of ``audit``, such as ``by`` and ``threshold``.

        Raises:
            InputError: The path cannot be written, or the data or an option cannot be used.
        """
        from pyfairml.display.report import write_report

        announce(write_report(self._trained, path, data, title, options))
