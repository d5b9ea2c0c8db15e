"""The ``Design``: all that is needed to encode new rows as the training rows were."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from pyfairml.core.errors import InputError
from pyfairml.core.memory import require_memory
from pyfairml.core.types import ResponseKind
from pyfairml.design.expression import Expression, Module
from pyfairml.design.plain import from_plain, to_plain
from pyfairml.design.plan import variables_of
from pyfairml.design.response import Response
from pyfairml.design.terms import Coding, Factor, Product, Term
from pyfairml.design.whitelist import check_trusted

_NAME_BYTES = 1000.0  # a generous cost for one column: its name, and its place in each block


@dataclass(frozen=True)
class ColumnType:
    """The kind that a column had in training, with a category's levels for code to compare."""

    kind: str
    categories: tuple[Any, ...] | None = None
    ordered: bool = False


@dataclass(frozen=True, eq=False)
class Design:
    """An encoding, learnt once. It holds no training rows.

    Attributes:
        formula: The formula as given.
        response: The learnt response.
        sensitive: The terms of S.
        predictors: The terms of X.
        factors: The factors of those terms, by label.
        types: The type of each column that the terms and the response read.
        weights: The name of the column of weights, if any; ``"(weights)"`` if they were an array.
        offset: Likewise for the offset.
        exposure: Likewise for the exposure.
        groups: Likewise for the clusters.
        weight_type: ``"sampling"`` or ``"frequency"``.
        helpers: The caller's own functions and modules that the formula uses. A function that
            was lost in saving is None.
    """

    formula: str
    response: Response
    sensitive: tuple[Term, ...]
    predictors: tuple[Term, ...]
    factors: dict[str, Factor]
    types: dict[str, ColumnType]
    weights: str | None
    offset: str | None
    exposure: str | None
    groups: str | None
    weight_type: str
    helpers: dict[str, Any]

    @property
    def kind(self) -> ResponseKind:
        """The kind of the response, which is never ``"any"``."""
        return self.response.kind

    @property
    def response_label(self) -> str:
        """The response as written, such as ``"Surv(time, status)"``."""
        return self.response.label

    @property
    def classes(self) -> tuple[Any, ...]:
        """The levels of a binary or multinomial response. A binary one's event is the second."""
        return self.response.factors[0].levels or ()

    @cached_property
    def sensitive_terms(self) -> dict[str, tuple[str, ...]]:
        """The names of the columns of each sensitive term."""
        return {term.label: term.names for term in self.sensitive}

    @cached_property
    def predictor_terms(self) -> dict[str, tuple[str, ...]]:
        """The names of the columns of each term of the formula."""
        return {term.label: term.names for term in self.predictors}

    @property
    def sensitive_names(self) -> tuple[str, ...]:
        """The names of the columns of S."""
        return tuple(name for names in self.sensitive_terms.values() for name in names)

    @property
    def predictor_names(self) -> tuple[str, ...]:
        """The names of the columns of X."""
        return tuple(name for names in self.predictor_terms.values() for name in names)

    @property
    def response_names(self) -> tuple[str, ...]:
        """The names of the columns of y."""
        return self.response.names

    @property
    def sensitive_variables(self) -> tuple[str, ...]:
        """The columns of the table that S is made from."""
        return _variables(self.factors_of(self.sensitive))

    @property
    def predictor_variables(self) -> tuple[str, ...]:
        """The columns of the table that X is made from."""
        return _variables(self.factors_of(self.predictors))

    @property
    def response_variables(self) -> tuple[str, ...]:
        """The columns of the table that y is made from."""
        return _variables(self.response.factors)

    @property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The levels of each categorical column by its name, and of a computed one by its label."""
        return {
            factor.expression.column or label: factor.levels
            for label, factor in self.factors.items()
            if factor.levels is not None
        }

    def factors_of(self, terms: Iterable[Term]) -> list[Factor]:
        """The factors of some terms, each once."""
        return [self.factors[f] for f in dict.fromkeys(f for term in terms for f in term.factors)]

    def to_dict(self) -> dict[str, Any]:
        """The design as JSON data. Of the caller's own functions, only the names are kept."""
        kept = {name: h if isinstance(h, Module) else None for name, h in self.helpers.items()}
        design = replace(self, helpers=kept)
        return {f.name: to_plain(getattr(design, f.name), _RECORDS) for f in fields(self)}

    @classmethod
    def from_dict(
        cls, data: Mapping[str, Any], trusted: bool = False, scope: Mapping[str, Any] | None = None
    ) -> "Design":
        """Restore a design. Unless it is ``trusted``, its terms may use only listed transforms.

        A trusted design finds the caller's own functions, which were not saved, in ``scope``.
        """
        try:
            design = cls(**{name: from_plain(value, _RECORDS) for name, value in data.items()})
            factors = [*design.response.factors, *design.factors.values()]
            numeric = {n for n, t in design.types.items() if t.kind in ("number", "boolean")}
            if not trusted:
                for factor in factors:
                    check_trusted(factor, numeric, design.helpers)
            design._check_whole(factors)
            found = {n: h or (scope or {}).get(n) for n, h in design.helpers.items() if trusted}
        except InputError:
            raise
        except (ArithmeticError, AttributeError, LookupError, RecursionError, SyntaxError,
                TypeError, ValueError) as error:  # fmt: skip
            raise InputError(
                f"The saved design is damaged ({type(error).__name__}: {error}). "
                "Save the model again."
            ) from None
        return replace(design, helpers=found)

    def _check_whole(self, factors: list[Factor]) -> None:
        """Check that the parts of a restored design agree, before anything is built from them."""
        if not set(_variables(factors)) <= set(self.types):
            raise ValueError("a column has no type")
        terms = self.sensitive + self.predictors
        products = [part for term in terms for part in term.products]
        parts = [f.expression.variables for f in self.factors_of(terms)] + [
            p.codings for p in products
        ]
        if not self.sensitive or not all(parts):
            raise ValueError("a term is empty")
        width = sum(part.width for part in products)
        require_memory(_NAME_BYTES * width, "The saved design", "Check that the file is sound.")
        for coding in (coding for part in products for coding in part.codings):
            factor = self.factors[coding.factor]
            size = factor.width if factor.levels is None else len(factor.levels)
            if coding.contrasts is not None:
                agrees = coding.contrasts.shape == (size, len(coding.names))
            else:
                agrees = len(coding.names) == size - (coding.omitted is not None)
            agrees &= (factor.levels is not None) == (
                coding.indicators or coding.contrasts is not None
            )
            if not agrees or not 0 <= (coding.omitted or 0) < size:
                raise ValueError(f"the columns of {coding.factor!r} do not match its levels")


def _variables(factors: Iterable[Factor]) -> tuple[str, ...]:
    return variables_of([[factor.expression for factor in factors]])


# These tags are part of the saved format.
_RECORDS = {
    "coding": Coding,
    "expression": Expression,
    "factor": Factor,
    "module": Module,
    "product": Product,
    "response": Response,
    "term": Term,
    "type": ColumnType,
}
