"""Writing the values of factors into the blocks of Z = [S, X]."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse as sp

from pyfairml.core.errors import InputError
from pyfairml.core.memory import require_memory
from pyfairml.core.threads import in_order
from pyfairml.core.types import Array, Indices
from pyfairml.design.formula import SQUARE_MATRICES
from pyfairml.rows.columns import SAMPLED_ROWS, Columns, choose_origin
from pyfairml.rows.rows import block_length, spans
from pyfairml.rows.terms import Product, Term

#: For each factor's label, its numeric columns, or its level codes as the only column.
#: A column need only give an array when it is sliced.
Inputs = Mapping[str, Sequence[Any]]


def _cells_per_row(terms: Sequence[Term]) -> float:
    """The memory that a row of the terms' columns takes, in units of 8 bytes."""
    products = [part for term in terms for part in term.products]
    # A sparse entry is a value and its position.
    return sum(1.5 * p.width / p.indicators if p.is_sparse else p.width for p in products)


def require_room(
    terms: Sequence[Term], n_rows: int, responses: int, fitting: bool, held: bool = True
) -> None:
    """Refuse a design that, with the matrices that fitting it needs, would pass the limit.

    The rows count only if they are all ``held`` at once.
    """
    width, per_row = sum(term.width for term in terms), _cells_per_row(terms)
    needed = 8.0 * (held * n_rows * (per_row + responses) + fitting * SQUARE_MATRICES * width**2)
    remedy = "Use fewer columns."
    if held:
        remedy = "Use fewer rows or columns, or pass a Dask frame or a folder of Parquet files."
    widest = max(terms, key=lambda term: term.width, default=None)
    if fitting and widest and widest.width > max(width / 4, 1):
        how = "merge its levels" + ("" if widest.is_sensitive else ", or leave it out")
        remedy = f"{widest.label!r} makes {widest.width:,} of them: {how}."
    if responses > max(per_row, 2):
        remedy = f"The response has {responses:,} classes: merge them, or treat it as a number."
    require_memory(needed, f"A design of {n_rows:,} rows and {width:,} columns", remedy)


def fill_blocks(
    terms: Sequence[Term], inputs: Inputs, n_rows: int, joined: bool
) -> list[tuple[slice, Columns]]:
    """The rows and the columns of each block. A term whose factors are not given stays zero.

    The blocks share their origin. If ``joined``, their dense columns are views of one matrix, which
    can be sorted in place. Otherwise each is contiguous, which is quicker.
    """
    products = [part for term in terms for part in term.products if part.width]
    is_sparse = np.array([p.is_sparse for p in products for _ in range(p.width)], dtype=bool)
    sparse_at, dense_at = np.flatnonzero(is_sparse), np.flatnonzero(~is_sparse)

    def placed(kind: bool) -> list[tuple[Product, int]]:
        chosen = [part for part in products if part.is_sparse == kind]
        pairs = zip(chosen, accumulate((part.width for part in chosen), initial=0), strict=False)
        return [(part, start) for part, start in pairs if part.codings[0].factor in inputs]

    thick, thin = placed(False), placed(True)
    # Most columns of a wide table are one number as it stands, and need only be copied.
    copied = [(inputs[p.codings[0].factor][0], start) for p, start in thick if _is_one_number(p)]
    computed = [(part, start) for part, start in thick if not _is_one_number(part)]

    def write(dense: Array, rows: slice) -> Array:
        for column, start in copied:
            dense[:, start] = column[rows]
        for part, start in computed:
            where, at, columns = _entries(part, inputs, rows)
            for shift, values in columns:
                dense[slice(None) if where is None else where, at + start + shift] = values
        return dense

    # One allocation costs far fewer page faults than one for each block.
    width, step = len(dense_at), block_length(len(dense_at), len(is_sparse))
    store = np.zeros((n_rows, width) if joined else n_rows * width, order="F")
    origin = np.zeros(len(is_sparse))
    if n_rows > step:
        few = slice(0, n_rows, max(n_rows // SAMPLED_ROWS, 1))
        origin[dense_at] = choose_origin(write(np.zeros((len(range(n_rows)[few]), width)), few))

    def fill(rows: slice) -> tuple[slice, Columns]:
        cells = store[rows] if joined else store[rows.start * width : rows.stop * width]
        dense = write(cells.reshape((rows.stop - rows.start, width), order="F"), rows)
        if n_rows <= step:
            origin[dense_at] = choose_origin(dense)
        shifts = origin[dense_at]
        for column in np.flatnonzero(shifts):
            dense[:, column] -= shifts[column]
        if not len(sparse_at):
            return rows, Columns(dense, origin)
        return rows, Columns(dense, origin, _sparse(thin, inputs, rows, len(sparse_at)), sparse_at)

    return list(in_order(fill, spans(n_rows, step)))


def _is_one_number(part: Product) -> bool:
    first, *rest = part.codings
    is_numeric = not first.indicators and first.contrasts is None and first.omitted is None
    return not rest and is_numeric and len(first.names) == 1


def _sparse(placed: Sequence[tuple[Product, int]], inputs: Inputs, rows: slice, width: int) -> Any:
    shape = (rows.stop - rows.start, width)
    found = []
    for part, start in placed:
        where, at, columns = _entries(part, inputs, rows)
        found += [(np.broadcast_to(v, at.shape), where, at + start + shift) for shift, v in columns]
    if not found:
        return sp.csr_array(shape)
    values, where, at = (np.concatenate(side) for side in zip(*found, strict=True))
    return sp.csr_array((values, (where.astype(np.int32), at.astype(np.int32))), shape, dtype=float)


def _entries(
    part: Product, inputs: Inputs, rows: slice
) -> tuple[Indices | None, Any, list[tuple[int, Any]]]:
    """The cells of a product that may differ from zero, as (where, at, [(shift, values), ...]).

    Row ``where[i]`` has ``values[i]`` in column ``at[i] + shift``. With no indicators in the
    product, ``where`` is None: every row has its value in column ``shift``.
    """
    at: Any = 0
    present = None
    columns: list[tuple[int, Any]] = [(0, None)]
    stride = 1
    for coding in part.codings:
        given = [column[rows] for column in inputs[coding.factor]]
        if coding.indicators:
            codes = given[0].astype(np.intp)
            here = codes != (-1 if coding.omitted is None else coding.omitted)
            if coding.omitted is not None:
                codes -= codes > coding.omitted
            at = at + codes * stride
            present = here if present is None else present & here
        else:
            if coding.contrasts is not None:
                given = list(coding.contrasts.T[:, given[0]])
            elif coding.omitted is not None:
                del given[coding.omitted]
            columns = [
                (shift + j * stride, new if old is None else _multiply(part, old, new))
                for j, new in enumerate(given)
                for shift, old in columns
            ]
        stride *= len(coding.names)
    if present is None:
        return None, 0, columns
    where = np.flatnonzero(present)
    return where, at[where], [(shift, 1.0 if v is None else v[where]) for shift, v in columns]


def _multiply(part: Product, left: Array, right: Array) -> Array:
    try:
        with np.errstate(over="raise"):
            return np.multiply(left, right, dtype=np.float64)
    except FloatingPointError:
        label = ":".join(coding.factor for coding in part.codings)
        raise InputError(f"The term {label!r} is too large to hold. Rescale its columns.") from None
