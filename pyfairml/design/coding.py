"""Choosing the columns of each term, with formulaic's contrasts and names."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from pyfairml.core.errors import InputError, listing
from pyfairml.core.memory import require_memory
from pyfairml.design.design import Coded, Factor
from pyfairml.design.evaluate import Value
from pyfairml.design.formula import full_rank
from pyfairml.design.specification import Terms
from pyfairml.rows.terms import Coding, Product


def code_terms(
    terms: Terms, factors: Mapping[str, Factor], values: Mapping[str, Value]
) -> tuple[Coded, ...]:
    """Code one side's terms so that, with an intercept, no column repeats the others by design."""
    labels = list(dict.fromkeys(expression.label for term in terms for expression in term))
    number = {label: position for position, label in enumerate(labels)}
    numbered = tuple(tuple(number[expression.label] for expression in term) for term in terms)
    spanning = frozenset(number[label] for label in labels if _spans(factors[label], values[label]))
    return tuple(
        (
            tuple(labels[i] for i in term),
            tuple(
                Product(tuple(_code(factors[labels[i]], values[labels[i]], r) for i, r in scoped))
                for scoped in products
            ),
        )
        for term, products in zip(numbered, full_rank(numbered, spanning), strict=True)
    )


def _spans(factor: Factor, value: Value) -> bool:
    """Whether a factor's columns sum to 1."""
    if value.categorised is not None:
        return value.categorised.spans_intercept
    return factor.levels is not None or value.spare is not None


def _code(factor: Factor, value: Value, reduced: bool) -> Coding:
    label = factor.expression.label
    if factor.levels is None:
        names = list(value.columns)
        omitted = names.index(value.spare) if reduced and value.spare else None
        return Coding(label, tuple(n for i, n in enumerate(names) if i != omitted), False, omitted)
    if reduced and len(factor.levels) == 1:
        return Coding(label, (), True, 0)
    given = value.categorised.contrasts if value.categorised else None
    try:
        return _code_levels(label, list(factor.levels), _contrasts(given), reduced)
    except InputError:
        raise
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"The contrasts of {label!r} do not fit its levels, {listing(factor.levels)}: "
            f"{str(error).rstrip('.')}. Only levels that occur in the rows used count."
        ) from None


def _contrasts(given: Any) -> Contrasts:
    if given is None:
        return TreatmentContrasts()
    if inspect.isclass(given) or inspect.isfunction(given):
        given = given()
    return given if isinstance(given, Contrasts) else CustomContrasts(given)


def _code_levels(label: str, levels: Sequence[Any], contrasts: Contrasts, reduced: bool) -> Coding:
    fields = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
    pattern = contrasts.get_factor_format(levels, reduced_rank=reduced)
    names = tuple(pattern.format(name=label, field=field) for field in fields)
    if isinstance(contrasts, TreatmentContrasts):
        base = levels.index(contrasts.get_drop_field(levels, reduced_rank=False))
        return Coding(label, names, True, base if reduced else None)
    require_memory(
        32.0 * len(levels) ** 2,
        f"The contrasts of {label!r}, with {len(levels):,} levels,",
        "Use the default coding, or merge rare levels.",
    )
    with np.errstate(all="ignore"):
        matrix = np.array(contrasts.get_coding_matrix(levels, reduced_rank=reduced), dtype=float)
    if not np.isfinite(matrix).all():
        raise ValueError("they are not all finite")
    return Coding(label, names, contrasts=matrix)
