"""A request read against the names of a table: which column plays which part."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.core.types import ResponseKind
from pyfairml.design.expression import Expression, dotted, resolve
from pyfairml.design.formula import Side, Token, hide, parse_side, quote, reveal, split
from pyfairml.design.request import ROLES, Request, array_label
from pyfairml.design.source import ScopeSource, Source

Terms = tuple[tuple[Expression, ...], ...]


@dataclass(frozen=True, eq=False)
class Plan:
    """All that is known of a design before any row is read.

    Attributes:
        response: One expression for each column of the response; for survival, time and status.
        sensitive: The factors of each sensitive term.
        predictors: The factors of each term of the formula.
        roles: The column that holds each of the weights, offset, exposure and groups in use.
        helpers: The functions and other objects of the caller's that the terms use.
        implied: The columns that only ``.`` brought in.
    """

    formula: str
    kind: ResponseKind
    response_label: str
    response: tuple[Expression, ...]
    sensitive: Terms
    predictors: Terms
    roles: dict[str, str]
    helpers: dict[str, Any]
    implied: frozenset[str]
    weight_type: str
    missing: str

    @property
    def expressions(self) -> list[Expression]:
        """Every factor of every term, and the response."""
        return [*self.response, *(e for term in self.sensitive + self.predictors for e in term)]

    @property
    def variables(self) -> tuple[str, ...]:
        """Every column that is used."""
        return tuple(dict.fromkeys([*variables_of([self.expressions]), *self.roles.values()]))

    def how_to_omit(self, column: str) -> str:
        """A sentence on how to leave out a column that the user never named."""
        if column not in self.implied:
            return ""
        return f' To leave it out, write the formula as "{self.formula.strip()} - {quote(column)}".'


def variables_of(terms: Iterable[Iterable[Expression]]) -> tuple[str, ...]:
    """The columns that some terms read, each once."""
    return tuple(dict.fromkeys(name for term in terms for e in term for name in e.variables))


def term_label(term: Iterable[Expression]) -> str:
    """A term as it is named in the results."""
    return ":".join(expression.label for expression in term)


def sides(formula: object) -> tuple[str, str]:
    """The response's side and the predictors' side of a formula."""
    if not isinstance(formula, str):
        raise InputError(
            f'The formula must be text such as "y ~ x1 + x2", not {type(formula).__name__}. '
            "It comes first, and the data second."
        )
    found = split(formula)
    if len(found) != 2 or not all(found):
        raise InputError(
            f"The formula {formula!r} must have a response, one '~' and then the predictors, as "
            'in "y ~ x1 + x2". Write "y ~ ." for every other column, or "y ~ 1" for none.'
        )
    return found[0], found[1]


def scope_source(request: Request, scope: Mapping[str, Any]) -> Source:
    """The caller's variables, as the table of a call that gave none."""
    words = re.findall(r"\w+", sides(request.formula)[0])
    return ScopeSource(scope, [reveal(word) for word in words])


def texts_of(request: Request) -> set[str]:
    """The formula, and every other argument that may name a column."""
    listed = request.sensitive if isinstance(request.sensitive, Collection) else ()
    given = [request.formula, request.sensitive, *listed, *(getattr(request, r) for r in ROLES)]
    return {text for text in given if isinstance(text, str)}


def mentioned(request: Request) -> set[str] | None:
    """Every name that a request might mean as a column, or None if ``.`` makes that all of them."""
    if parse_side(sides(request.formula)[1]).has_dot:
        return None
    texts = texts_of(request)
    patterns = (r"\w+", r"[\w.]+", r"([\w.]+)\.", "`([^`]*)`", '"([^"]*)"', "'([^']*)'")
    return texts.union(*(re.findall(pattern, text) for pattern in patterns for text in texts))


def make_plan(request: Request, source: Source, scope: Mapping[str, Any]) -> Plan:
    """Parse the request, and check that no column plays two parts that conflict."""
    weight_type = check_choice("weight_type", request.weight_type, ("sampling", "frequency"))
    missing = check_choice("missing", request.missing, ("drop", "raise"))
    left, right = sides(request.formula)
    helpers: dict[str, Any] = {}

    def resolved(side: Side, where: str) -> Terms:
        for name in side.written:
            if name not in source:
                raise source.unknown(name, where)
        tokens = dict.fromkeys(token for term in side.terms for token in term)
        found = {token: resolve(token, source, scope, helpers, where) for token in tokens}
        return tuple(tuple(found[token] for token in term) for term in side.terms)

    label, tokens = _response_tokens(parse_side(left), request.response)
    response = tuple(resolve(token, source, scope, helpers, "the response") for token in tokens)
    sensitive = resolved(_sensitive_side(request.sensitive, source), "sensitive")
    roles = _roles(request, source)
    taken = {*variables_of([response, *sensitive]), *roles.values()}
    side = parse_side(right)
    if side.has_dot:
        if isinstance(source, ScopeSource):
            raise InputError("'.' stands for the other columns of a table. Pass the table as data.")
        side = parse_side(right, tuple(dict.fromkeys(n for n in source.names if n not in taken)))
    if not side.intercept:
        raise InputError(
            "These models always have an intercept. Remove '0 +' or '- 1' from the formula."
        )
    predictors = resolved(side, "the formula")
    _check_overlap(response, sensitive, predictors, roles)
    named = {*side.written, *variables_of([[e for term in predictors for e in term if e.code]])}
    implied = frozenset(variables_of(predictors)) - named
    return Plan(
        request.formula,
        request.response,
        label,
        response,
        sensitive,
        predictors,
        roles,
        helpers,
        implied,
        weight_type,
        missing,
    )


def _response_tokens(side: Side, kind: ResponseKind) -> tuple[str, list[Token]]:
    if side.has_dot or not side.terms or any(len(term) > 1 for term in side.terms):
        raise InputError(
            "The left of '~' must name the response. Put arithmetic in I(), as in I(a * b) ~ x."
        )
    tokens = [term[0] for term in side.terms]
    label = " + ".join(token.label for token in tokens)
    if not side.is_sum or len(side.written) > sum(not token.is_code for token in tokens):
        raise InputError(
            "The left of '~' subtracts, repeats a column or has a number. Put arithmetic in I(), "
            "as in I(a - b) ~ x, and a name with a hyphen in backticks."
        )
    if len(tokens) > 1 and kind not in ("any", "survival"):
        raise InputError(
            f"This model takes one response, not {label!r}. Write I({label}) for the sum; "
            "facil fits several responses at once."
        )
    call = ast.parse(tokens[0].text, mode="eval").body if tokens[0].is_code else None
    if not (isinstance(call, ast.Call) and dotted(call.func) == "Surv" and len(tokens) == 1):
        if kind == "survival":
            raise InputError(
                f"A Cox model needs a time and a status, not {label!r}. Write the formula as "
                '"Surv(time, status) ~ ...".'
            )
        return label, tokens
    if kind != "survival":
        raise InputError(f'{label!r} is a survival response. Use fgrrm with family="cox".')
    names = ["time", "event"][: len(call.args)] + [option.arg or "" for option in call.keywords]
    parts = dict(zip(names, [*call.args, *(k.value for k in call.keywords)], strict=False))
    if len(call.args) > 2 or sorted(names) != ["event", "time"]:
        raise InputError(
            f"Surv takes a time and a status, as in Surv(time, status), not {label!r}. "
            "Entry times and interval censoring are not supported."
        )
    texts = [(ast.unparse(parts[name]), dotted(parts[name])) for name in ("time", "event")]
    return label, [
        Token(reveal(text), False) if bare else Token(text, True) for text, bare in texts
    ]


def _sensitive_side(sensitive: Any, source: Source) -> Side:
    is_many = isinstance(sensitive, Iterable) and not isinstance(sensitive, str)
    is_data = getattr(sensitive, "ndim", 1) > 1 or hasattr(sensitive, "iloc")
    entries = list(sensitive) if is_many and not is_data else [sensitive]
    if isinstance(sensitive, set | frozenset):
        entries.sort(key=str)
    if not entries or not all(isinstance(entry, str) and entry.strip() for entry in entries):
        raise InputError(
            'sensitive must name one or more columns of the data, as in sensitive=["sex", "age"].'
        )
    texts = []
    for entry in dict.fromkeys(entries):
        if entry in source:
            texts.append(split(f"`{entry}`")[0] if "`" not in entry else hide(entry))
            continue
        if "," in entry and all(name.strip() in source for name in entry.split(",")):
            raise InputError(f"Give each name in sensitive on its own, not joined as {entry!r}.")
        if not re.search(r"[(`:*+{]", entry) or len(split(entry)) > 1:
            raise source.unknown(entry, "sensitive")
        try:
            parse_side(split(entry)[0])
        except InputError as error:
            raise InputError(f"{source.unknown(entry, 'sensitive')} {error}") from None
        texts.append(f"({split(entry)[0]})")
    side = parse_side(" + ".join(texts))
    if side.has_dot or not side.terms:
        raise InputError("sensitive must name its columns one by one; '.' has no meaning there.")
    return side


def _roles(request: Request, source: Source) -> dict[str, str]:
    roles = {}
    for role in ROLES:
        given = getattr(request, role)
        if isinstance(given, str) and given not in source:
            raise source.unknown(given, role)
        if given is not None:
            roles[role] = given if isinstance(given, str) else array_label(role)
    return roles


def _check_overlap(
    response: tuple[Expression, ...], sensitive: Terms, predictors: Terms, roles: dict[str, str]
) -> None:
    outcome, protected = variables_of([response]), variables_of(sensitive)
    for name in outcome:
        if name in protected:
            raise InputError(
                f"{name!r} is both in the response and sensitive. Remove it from one of them."
            )
    # In I(after - before) ~ before, the predictor does not give the response away.
    given_away = {e.variables[0] for e in response if len(e.variables) == 1}
    for term in predictors:
        for name in variables_of([term]):
            if name in protected:
                label = term_label(term)
                reads = "is also sensitive" if label == name else f"reads the sensitive {name!r}"
                raise InputError(
                    f"The predictor {label!r} {reads}, so it would escape the bound. Move the "
                    "term to sensitive: take it out of the formula, and list it there alone."
                )
            if name in given_away:
                raise InputError(
                    f"{name!r} is in the response, so it cannot be a predictor too. Remove "
                    f"{term_label(term)!r} from the right of '~'."
                )
    for role in ("offset", "exposure"):
        if roles.get(role) in protected:
            raise InputError(
                f"The {role} {roles[role]!r} is also sensitive, so it would escape the bound. "
                f"Use it as a sensitive term alone, or choose another {role}."
            )
