"""The permutation test of each model's predictions against all audited attributes at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse as sp

from pyfairml.evaluation.audit.options import Options
from pyfairml.evaluation.audit.references import Model
from pyfairml.evaluation.audit.scored import Scored
from pyfairml.evaluation.permutation import permutation_test
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns

COLUMNS = ["model", "definition", "statistic", "pvalue", "n_rows", "n_permutations"]
_MOST_ROWS = 5000


def independence(scored: Scored, models: Sequence[Model], options: Options) -> pd.DataFrame:
    """HSIC and its p-value, outright (``"dp"``) and given the response (``"eo"``)."""
    places, n_links = scored.places, scored.places.n_links
    if not options.permutations:
        return pd.DataFrame(columns=COLUMNS)

    def as_rows(block: Block) -> Block:
        """The attributes as S, and the linear predictors as X."""
        of_s = sp.hstack([places.encoded(block, at) for at in places.attributes], "csr")
        links = np.hstack([places.link(block, model) for model in range(places.n_models)])
        q = of_s.shape[1]
        columns = Columns(links, np.zeros(q + links.shape[1]), of_s, np.arange(q))
        return replace(block, y=places.response(block), columns=columns, q=q)

    rows, found = scored.light.map(as_rows).cached(), []
    for at, model in enumerate(models):
        own = slice(at * n_links, (at + 1) * n_links)
        for definition in ("dp", "eo") if places.n_responses else ("dp",):
            test = permutation_test(
                rows,
                lambda block, own=own: block.X[:, own],  # type: ignore[misc]
                definition,
                n_permutations=options.permutations,
                most_rows=_MOST_ROWS,
                seed=options.random_state,
            )
            figures = [getattr(test, column) for column in COLUMNS[1:]]
            found += [[name, *figures] for name in model.names]
    return pd.DataFrame(found, columns=COLUMNS)
