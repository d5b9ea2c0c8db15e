"""What the caller asked for, read against the names of a table: which column plays which part."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.design.design import Design, Factor, dotted, slot, variables_of
from pyfairml.design.formula import (
    Side,
    Token,
    hide,
    parse_side,
    resolve,
    restore,
    reveal,
    sides,
    split,
)
from pyfairml.design.table import InputTable, ScopeTable
from pyfairml.responses import Binary, Numeric, Response, Survival
from pyfairml.responses.base import LeftSide

#: The arguments that give one value for each row, as a column's name or as an array.
ROLES = ("weights", "offset", "exposure", "groups")


def array_label(role: str) -> str:
    """The name of the column that holds an argument which was given as an array."""
    return f"({role})"


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of a fitting function that concern the table, and the response it needs."""

    formula: str
    sensitive: str | Sequence[str]
    response: Response
    weights: Any = None
    offset: Any = None
    exposure: Any = None
    groups: Any = None
    id: Any = None
    weight_type: str = "sampling"
    missing: str = "drop"

    @property
    def roles(self) -> dict[str, Any]:
        """The column's name or the array for each role that was given."""
        given = {role: getattr(self, role) for role in ("id", *ROLES)}
        return {role: value for role, value in given.items() if value is not None}

    @property
    def sensitive_texts(self) -> list[str]:
        """The names and terms in ``sensitive``, whatever else it may wrongly hold."""
        is_many = isinstance(self.sensitive, Collection) and not isinstance(self.sensitive, str)
        given = self.sensitive if is_many else [self.sensitive]
        return [text for text in given if isinstance(text, str)]


def specify(request: Request, table: InputTable, scope: Mapping[str, Any]) -> Design:
    """The design before any row is read. No column may play two parts that conflict."""
    left, right = sides(request.formula)
    factors: dict[str, Factor] = {}

    def resolved(side: Side, where: str) -> Any:
        for name in side.written:
            if name not in table:
                raise table.unknown(name, where)
        terms = [term for term in side.terms if not _special(term)]
        for token in dict.fromkeys(token for term in terms for token in term):
            factors[token.label] = resolve(token, table, scope, where)
        return tuple((tuple(token.label for token in term), ()) for term in terms)

    texts = [request.formula, *(text for text in request.sensitive_texts if text not in table)]
    with _advising_backticks(" + ".join(texts), table):
        side, specials = parse_side(right), {"strata": list[Token](), "cluster": []}
        for name, arguments in filter(None, map(_special, side.terms)):
            specials[name] += arguments
        design = specify_response(_clustered(request, specials["cluster"]), left, table, scope)
        sensitive = resolved(_sensitive_side(request.sensitive, table), "sensitive")
        strata = [resolve(token, table, scope, "strata()") for token in specials["strata"]]
        if side.has_dot:
            if isinstance(table, ScopeTable):
                raise InputError("'.' stands for the other columns of a table. Pass the table.")
            taken = {*design.response_variables, *design.roles.values()}
            taken.update(variables_of([*factors.values(), *strata]))
            side = parse_side(right, tuple(dict.fromkeys(n for n in table.names if n not in taken)))
        if not side.intercept:
            raise InputError(
                "These models always have an intercept. Remove '0 +' or '- 1' from the formula."
            )
        predictors = resolved(side, "the formula")
    if strata and not isinstance(design.response, Survival):
        raise InputError(
            "strata() gives each stratum of a Cox model its own baseline hazard. In this model, "
            f"write C({strata[0].label}) to give each its own intercept."
        )
    by_label = {factor.label: factor for factor in map(_as_stratum, strata)}
    terms = {"coded_sensitive": sensitive, "coded_predictors": predictors}
    design = replace(design, factors=factors | by_label, strata=tuple(by_label), **terms)
    _check_overlap(design)
    return design


def specify_response(
    request: Request, left: str | None, table: InputTable, scope: Mapping[str, Any]
) -> Design:
    """A design with no terms: the response on the ``left`` of a formula, if any, and the roles."""
    weight_type = check_choice("weight_type", request.weight_type, ("sampling", "frequency"))
    check_choice("missing", request.missing, ("drop", "raise"))
    response, tokens = (Numeric(), {}) if left is None else request.response.read(_left_side(left))
    parts = {part: resolve(token, table, scope, "the response") for part, token in tokens.items()}
    roles: dict[str, Any] = {}
    for role, given in request.roles.items():
        if isinstance(given, str) and given not in table:
            raise table.unknown(given, role)
        roles[role] = given if isinstance(given, str) else array_label(role)
    if "id" in roles:
        if not isinstance(response, Survival):
            raise InputError(
                "id names the person behind several rows of a Cox model. For clustered errors in "
                "this model, pass it as groups."
            )
        response = replace(response, has_persons=True)
        roles.setdefault("groups", roles["id"])
    if isinstance(response, Binary) and response.grouped:
        if "weights" in roles and weight_type != "frequency":
            raise InputError(
                f"{response.label!r} already counts the trials in each row, so do not pass them as "
                "weights. Sampling weights need a row for each trial. Only if the weights count "
                'repeats of whole rows, add weight_type="frequency".'
            )
        weight_type = "frequency"
    return Design(request.formula, response, parts, {}, (), (), {}, weight_type, **roles)


@contextmanager
def _advising_backticks(formula: str, table: InputTable) -> Iterator[None]:
    """Refuse a name such as education-num outside backticks, which would be read as two."""
    bare = re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'""", "``", formula)
    found = [
        name
        for name in table.names
        if name in bare
        and re.search(r"\w[^\w.~+]+\w|\w[^\w.~+\s]$|^[^\w.~+\s]\w", name)
        and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", bare)
    ]

    def advice(name: str) -> str:
        return f"Write the column {name!r} in backticks, as `{name}`."

    # In a call, as in I(a-b), a hyphen is arithmetic.
    for name in found:
        outside = re.sub(r"\w\([^()]*\)|\{[^{}]*\}", "", bare)
        if re.fullmatch(r"[\w.]+(-[\w.]+)+", name) and name in outside:
            raise InputError(f"In a formula, '-' takes a term away. {advice(name)}")
    try:
        yield
    except InputError as error:
        if not found:
            raise
        raise InputError(f"{error} {advice(max(found, key=len))}") from None


def _call(token: Token, names: Iterable[str]) -> tuple[str, list[Token], dict[str, Token]] | None:
    """The name and the arguments of a factor that is a call of one of some functions."""
    if not (token.is_code and token.text.startswith(tuple(f"{name}(" for name in names))):
        return None
    call = ast.parse(token.text, mode="eval").body
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        return None

    def argument(node: ast.expr) -> Token:
        text = ast.unparse(node)
        return Token(reveal(text), False) if dotted(node) else Token(text, True)

    keywords = {option.arg or "": argument(option.value) for option in call.keywords}
    return call.func.id, list(map(argument, call.args)), keywords


def _special(term: tuple[Token, ...]) -> tuple[str, list[Token]] | None:
    """The name and the arguments of a term that is ``strata()`` or ``cluster()``."""
    for token in term:
        if call := _call(token, ("strata", "cluster")):
            if len(term) > 1 or call[2] or not call[1]:
                raise InputError(
                    f"{token.label!r} must be a term of its own, with only columns in it. For a "
                    "slope in each stratum, add C(site):x beside strata(site)."
                )
            return call[:2]
    return None


def _clustered(request: Request, clusters: list[Token]) -> Request:
    if not clusters:
        return request
    name, given = clusters[0].text, request.groups
    if len(clusters) > 1 or clusters[0].is_code:
        raise InputError("A formula may have one cluster(), with the name of one column in it.")
    if given is not None and not (isinstance(given, str) and given == name):
        raise InputError(f"cluster({name}) and groups= both give the clusters. Give just one.")
    return replace(request, groups=name)


def _as_stratum(factor: Factor) -> Factor:
    code = factor.code if factor.code.startswith("C(") else f"C({factor.code or slot(0)})"
    return replace(factor, label=f"strata({factor.label})", code=code)


def _left_side(text: str) -> LeftSide[Token]:
    side = parse_side(text)
    if side.has_dot or not side.terms or any(len(term) > 1 for term in side.terms):
        raise InputError(
            "The left of '~' must name the response. Put arithmetic in I(), as in I(a * b) ~ x."
        )
    tokens = [term[0] for term in side.terms]
    label = " + ".join(token.label for token in tokens)
    if not side.is_sum or len(side.written) > sum(not token.is_code for token in tokens):
        raise InputError(
            f"The response {restore(text)!r} subtracts, repeats a column or has a number. Put "
            "arithmetic in I(), as in I(a - b) ~ x."
        )
    call = _call(tokens[0], ("Surv", "cbind")) if len(tokens) == 1 else None
    return LeftSide(label, *call) if call else LeftSide(label, "", tokens)


def _sensitive_side(sensitive: Any, table: InputTable) -> Side:
    is_many = isinstance(sensitive, Iterable) and not isinstance(sensitive, str)
    is_data = getattr(sensitive, "ndim", 1) > 1 or hasattr(sensitive, "iloc")
    entries = list(sensitive) if is_many and not is_data else [sensitive]
    if isinstance(sensitive, set | frozenset):
        entries.sort(key=str)
    if not entries or not all(isinstance(entry, str) and entry.strip() for entry in entries):
        raise InputError(
            'sensitive must name one or more columns of the data, as in sensitive=["sex", "age"].'
        )
    return listed_terms(entries, table, "sensitive")


def listed_terms(entries: Iterable[str], table: InputTable, where: str) -> Side:
    """The terms of an argument that lists columns or terms. ``where`` is its name."""
    texts = []
    for entry in dict.fromkeys(entries):
        if entry in table:
            texts.append(split(f"`{entry}`")[0] if "`" not in entry else hide(entry))
            continue
        if "," in entry and all(name.strip() in table for name in entry.split(",")):
            raise InputError(f"Give each name in {where} on its own, not joined as {entry!r}.")
        if not re.search(r"[(`:*+{]", entry) or len(split(entry)) > 1:
            raise table.unknown(entry, where)
        try:
            parse_side(split(entry)[0])
        except InputError as error:
            raise InputError(f"{table.unknown(entry, where)} {error}") from None
        texts.append(f"({split(entry)[0]})")
    side = parse_side(" + ".join(texts))
    if side.has_dot or not side.terms:
        raise InputError(f"{where} must name its columns one by one; '.' has no meaning there.")
    if any(map(_special, side.terms)):
        raise InputError(f"strata() and cluster() belong in the formula, and not in {where}.")
    return side


def _check_overlap(design: Design) -> None:
    protected = design.sensitive_variables
    for name in design.response_variables:
        if name in protected:
            raise InputError(
                f"{name!r} is both in the response and sensitive. Remove it from one of them."
            )
    # In I(after - before) ~ before, or with the time of entry, a predictor gives nothing away.
    parts = (f.variables for part, f in design.response_factors.items() if part != "start")
    given_away = {names[0] for names in parts if len(names) == 1}
    for labels, _ in design.coded_predictors:
        label = ":".join(labels)
        for name in (name for f in labels for name in design.factors[f].variables):
            if name in protected:
                reads = "is also sensitive" if label == name else f"reads the sensitive {name!r}"
                raise InputError(
                    f"The predictor {label!r} {reads}, so it would escape the bound. Move the "
                    "term to sensitive: take it out of the formula, and list it there alone."
                )
            if name in given_away:
                raise InputError(
                    f"{name!r} is in the response, so it cannot be a predictor too. Remove "
                    f"{label!r} from the right of '~'."
                )
    for name in design.strata_variables:
        if name in protected:
            raise InputError(
                f"The sensitive {name!r} cannot make strata: each would get a baseline hazard of "
                "its own, which would escape the bound. Take it out of strata()."
            )
        if name in given_away:
            raise InputError(f"{name!r} is in the response, so it cannot make strata too.")
    for role in ("offset", "exposure"):
        if design.roles.get(role) in protected:
            raise InputError(
                f"The {role} {design.roles[role]!r} is also sensitive, so it would escape the "
                f"bound. Use it as a sensitive term alone, or choose another {role}."
            )
