"""One measure's gaps under each of many fits, without the rest of an audit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pyfairml.evaluation.audit.build import Audited
from pyfairml.evaluation.audit.measures import Reading, Terms
from pyfairml.evaluation.audit.references import Model
from pyfairml.evaluation.audit.scored import Places, Scored
from pyfairml.evaluation.audit.totals import estimate
from pyfairml.inference.estimator import Fit
from pyfairml.rows.block import Block


def _term(places: Places, reading: Reading, measure: str, block: Block) -> Terms:
    return {measure: reading.terms(block, block.y[:, :0], places.link(block, 0))[measure]}


def widest_gaps(audited: Audited, fits: Sequence[Fit], measure: str) -> pd.DataFrame:
    """A row for each fit and a column for each attribute, of a measure that needs no response.

    Small groups are set aside where two others remain. Of several outputs, the widest gap counts.
    """
    trained, audit = audited.trained, audited.result
    options = replace(audited.options, horizon=audit._setting.horizon)
    single = [one for one in audited.assigned if not one.grouping.crossed]
    large = np.append(True, ~audit.groups["small"].to_numpy())
    found = []
    for fit in fits:
        model = Model.of(trained, fit)
        scored = Scored.of(audited.rows, single, [model])
        places, reading = scored.places, Reading.of(trained.design, model, options)
        term = partial(_term, places, reading, measure)
        figures = estimate(scored.light, places.codes, places.n_groups, term)[measure]
        values, row = np.array([figure.estimate for figure in figures]), {}
        for grouping, span in zip(places.groupings[1:], places.spans[1:], strict=True):
            kept = large[span] | (large[span].sum() < 2)
            row[grouping.name] = np.ptp(values[:, span][:, kept], axis=1).max()
        found.append(row)
    return pd.DataFrame(found)
