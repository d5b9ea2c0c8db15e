"""Rows from arrays that are already encoded, for mathematics that no public call isolates."""

import numpy as np

from pyfairml.responses import Numeric
from pyfairml.rows.block import Block, Columns, Layout
from pyfairml.rows.rows import Rows
from pyfairml.rows.terms import Coding, Product, Term


def rows_of(y, S, X, weights=None):
    """The names are numbered, and the weights are frequencies."""
    n = len(y)
    y = np.asarray(y, dtype=float).reshape(n, -1)
    weights = np.ones(n) if weights is None else np.asarray(weights, dtype=float)
    s_names, x_names, y_names = (
        tuple(f"{letter}{j + 1}" for j in range(part.shape[1]))
        for letter, part in (("s", S), ("x", X), ("y", y))
    )
    total, q = float(weights.sum()), S.shape[1]
    terms = tuple(
        Term((name,), (Product((Coding(name, (name,)),)),), j, j < q, {})
        for j, name in enumerate(s_names + x_names)
    )
    response = Numeric(" + ".join(y_names), y_names)
    layout = Layout(s_names, x_names, response, n, total, total, frequency=True, terms=terms)
    whole = Block(y, Columns.of(np.hstack([S, X])), q, weights, positions=np.arange(n))
    return Rows.split(whole, layout)
