"""Each command's options, under the library's names for them, and how their text is read."""

import ast
import re
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from typing import Any

#: By heading and keyword, the arguments of ``add_argument``. A positional one is in capitals.
Sections = dict[str, dict[str, dict[str, Any]]]

_LONGEST_GRID = 1001


def given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the options that the user gave, so that the library's defaults hold for the rest."""
    return {name: value for name in names if (value := vars(options).get(name)) is not None}


def number(text: str) -> float:
    """One number."""
    try:
        return float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number, such as 0.05") from None


def numbers(text: str, decimal_comma: str = r"\d+,0\d+") -> list[float]:
    """Numbers between commas, of which any may be a range, FROM:TO:STEP."""
    if re.fullmatch(decimal_comma, text):
        raise ArgumentTypeError(f"commas separate values, so write {text.replace(',', '.')}")
    values = []
    for part in text.split(","):
        ends = [number(end) for end in part.split(":")]
        if len(ends) == 1:
            values += ends
            continue
        if len(ends) != 3 or not ends[2] > 0 or not ends[0] <= ends[1]:
            raise ArgumentTypeError(f"a range is FROM:TO:STEP, as in 0:0.2:0.05, not {part!r}")
        if not (steps := (ends[1] - ends[0]) / ends[2] + 1e-9) < _LONGEST_GRID:
            raise ArgumentTypeError(f"{part!r} has over {_LONGEST_GRID} values; take larger steps")
        values += [float(f"{ends[0] + i * ends[2]:.12g}") for i in range(int(steps) + 1)]
    return list(dict.fromkeys(values))


def _bounds(text: str) -> list[float]:
    """Values of r. None is above 1, so 0,25 can only be a number with a decimal comma."""
    return numbers(text, r"\d+,0\d+|0,(?!1$)\d*[1-9]\d*")


def _or_by_name(read: Callable[[str], Any]) -> Callable[[str], Any]:
    """What reads one value, or ``a=0.7,b=0.3`` as a dict."""

    def either(text: str) -> Any:
        pairs = [part.rpartition("=") for part in text.split(",")]
        return {key.strip(): number(x) for key, _, x in pairs} if "=" in text else read(text)

    return either


def _pair(text: str) -> tuple[str, str]:
    """An attribute and a group. An ``=`` within the attribute's brackets is its own."""
    if not (found := re.fullmatch(r"([^=(]+(?:\(.*?\))?)=(.+)", text)):
        raise ArgumentTypeError(f"give an attribute and a group, as in race=White, not {text!r}")
    return found[1].strip(), found[2].strip()


def _literal(text: str) -> Any:
    """A number, numbers between commas, ``none`` for False, or else the text."""
    try:
        value = text != "none" and ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
    return list(value) if isinstance(value, tuple) else value


def _value(metavar: str, help: str, type: Any = str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, "type": type, **more}


def _many(metavar: str, help: str, type: Any = str, **more: Any) -> dict[str, Any]:
    return _value(metavar, f"{help}; may be repeated", type, action="append", **more)


def _switch(help: str, const: bool = True) -> dict[str, Any]:
    return {"help": help, "action": "store_const", "const": const}


MESSAGES = {
    "json": _switch("print the result as JSON"),
    "quiet": _switch("put only warnings and errors on stderr"),
    "progress": _switch("name each step even when stderr is not a terminal"),
    "traceback": _switch("show where an internal fault arose"),
}
#: The keywords of ``read_table``.
FILE = {
    "sep": _value("TEXT", "the text between cells; also tab or space"),
    "decimal": _value("MARK", "the decimal mark"),
    "thousands": _value("MARK", "the mark between groups of digits; '' for none"),
    "encoding": _value("NAME", "such as cp1251"),
    "header": _value("LINE", "the line of the column names, from 1, or none"),
    "sheet": _value("NAME", "a sheet or an R data frame, by name or position from 1"),
    "na_values": _many("TEXT", "another value that means missing"),
    "text": _many("COLUMN", "a column to keep as text"),
    "numeric": _many("COLUMN", "a column that must be numbers"),
}
#: Who is selected. A model that has these keywords takes them, and so do audits and folds.
DECISION = {
    "threshold": _value(
        "X", "select rows predicted above X; for --scores, also a=620,b=0.5", _or_by_name(number)
    ),
    "rate": _value("SHARE", "select this share of the rows, in place of --threshold", number),
    "positive": _value("CLASS", "the class that counts as selected: the favourable one"),
}
#: The other keywords of ``audit`` and ``report``.
AUDIT = {
    "by": _many("TERM", "a column or a term to audit by, in place of the sensitive ones"),
    "reference": _many("BY=GROUP", "set the other groups against this one, as race=White", _pair),
    "bins": _value("N", "the bins of a number: how many (default 4), or cuts as 30,50", _literal),
    "intersections": _switch("do not cross the attributes", False),
    "horizon": _value("T", "for Cox: audit the probability of the event by time T", number),
    "min_size": _value("N", "flag groups with fewer rows (default 30)", int),
    "permutations": _value("N", "for the tests of dependence (default 999); 0 skips them", int),
    "alpha": _value("X", "intervals have level 1 - X (default 0.05)", number),
}
#: The keywords of ``CrossValidation.best``, and those of ``cross_validate``.
CHOICE = {
    "max_unfairness": _value("X", "choose among those within X on the test folds", number),
    "min_ratio": _value("X", "the least impact ratio there; or rate_logit's own bound", number),
    "measure": _value("NAME", "what the limit applies to, such as dp or selection_gap"),
    "loss": _value("NAME", "the column of the table to choose by, such as auc"),
}
FOLDS = {
    "cv": _value("FOLDS", "cross-validate; 10 folds if --r has several values", int),
    "runs": _value("N", "repeat with N random divisions", int),
    "n_jobs": _value("N", "the number of processes, or -1 for one on each core", int),
}
_ROWS = {
    "weights": _value("COLUMN", "the weight of each row"),
    "weight_type": _value("TYPE", "sampling (the default) or frequency"),
    "offset": _value("COLUMN", "added to the linear predictor"),
    "exposure": _value("COLUMN", "time at risk, in proportion to which the response grows"),
    "groups": _value("COLUMN", "the cluster of each row"),
}
_FACIL = {
    "mu": _value("X", "in place of --r, the weight of the dependence penalty", number),
    "kernel": _value("NAME", "rbf (the default), linear, or another kernel's name"),
    "length_scale": _value("X", "one number, one for each column (1,2.5), or ard", _literal),
    "sensitive_kernel": _value("NAME", "the kernel on the sensitive attributes"),
    "sensitive_length_scale": _value("X", "its length scale", _literal),
    "normalised": _value("full", "use the normalised dependence (NFACIL)", nargs="?", const=True),
    "eps": _value("X", "the regulariser of --normalised", number),
    "landmarks": _value("N", "approximate the kernel on N rows; none for exact", _literal),
    "gp": _switch("fit the Gaussian-process form"),
}
_DATA = {"help": "a CSV, TSV, Excel, Parquet, Stata, SPSS, SAS or R file"}
_MODEL = {"help": "a model saved by fit --save"}
_TRUSTED = _switch("let the model's formula run any Python code")
_READING = {"reading DATA (seldom needed)": FILE}
_SEED = _value("N", "for all that is random (default 0)", int)
_SCORES = _many("COLUMN", "a column of any model's scores or decisions, to audit")
_REPORT = {
    "report": _value("FILE", "write a report: .html, .md or .tex"),
    "title": _value("TEXT", "the report's title"),
}


def model_keywords() -> dict[str, Any]:
    """The keywords of the registered models that options stand for, each with a default."""
    from pyfairml.api.common import MODELS

    others = ("formula", "data", "sensitive", "r", "random_state", "covfun")
    parameters = (p for model in MODELS.values() for p in model.signature.parameters.values())
    return {p.name: p.default for p in parameters if p.name not in others}


def of_fit() -> Sections:
    """Every keyword of every registered model has an option, with the choices registered now."""
    from pyfairml.api.common import MODELS
    from pyfairml.engines import ENGINES
    from pyfairml.fairness.registry import DEFINITIONS
    from pyfairml.families import FAMILIES
    from pyfairml.inference.meat import COV_TYPES
    from pyfairml.models.rates.cells import DEFINITIONS as OF_RATES

    listed = ", ".join
    definitions = (
        f"{listed(DEFINITIONS)}, or a mix such as sp-komiyama=0.7,if-berk=0.3; for rate_logit, "
        f"{listed(OF_RATES)}; for facil, eo or dp"
    )
    bounds = (
        "the most unfairness allowed, from 0 (none) to 1 (no bound); or several values, as "
        "0.01,0.05 or FROM:TO:STEP, for cross-validation to choose from"
    )
    models = f"{listed(MODELS)}; by default frrm, or with --family, fgrrm"
    call = {
        "DATA": _DATA,
        "formula": _value("TEXT", 'such as "y ~ x1 + np.log(x2)" or "y ~ . - id"', required=True),
        "sensitive": _many("TERM", "a sensitive column, or a term as sex:race", required=True),
        "r": _value("R", bounds, _bounds, action="extend"),
        "model": _value("NAME", models, choices=list(MODELS)),
        "save": _value("FILE", "save the model, for predict, audit and report"),
        "seed": _SEED,
    }
    model = {
        "family": _value("NAME", f"{listed(FAMILIES)}, or statsmodels', as 'Binomial(CLogLog())'"),
        "ties": _value("RULE", "for Cox: breslow (the default) or efron"),
        "definition": _value("NAME", definitions, _or_by_name(str)),
        "lambda_": _value("X", "a ridge penalty on the predictors", number),
        "lambda_r": _value("X", "in place of --r, a fixed penalty", number),
        "max_abs_cov": _value("X", "in place of --r, a bound on covariance", number),
        "aware": _switch("let facil or rate_logit read the sensitive attributes"),
        "engine": _value("NAME", listed(ENGINES)),
    }
    rows = {
        "id": _value("COLUMN", "for Cox: the person to whom each row belongs"),
        "outliers": _value("WHAT", "set-aside (the default) or keep rows that carry the bound"),
        "missing": _value("WHAT", "drop incomplete rows (the default), or raise an error"),
    }
    errors = {
        "cov_type": _value("TYPE", f"{listed(COV_TYPES)}; by default HC3, or jackknife for groups"),
        "bootstrap": _value("N", "take the standard errors from N refits", int),
        "confidence": _value("LEVEL", "make the bound hold in the population; say 0.95", number),
    }
    test = _value("FILE", "audit and report on these rows; or hold out a share of DATA, as 0.25")
    sections = {
        "the call": call,
        "the model": model,
        "decisions": DECISION,
        "the rows": _ROWS | rows,
        "standard errors": errors,
        "choosing r": FOLDS | CHOICE,
        "the audit and the report": {"test": test, "scores": _SCORES, **_REPORT, **AUDIT},
        "facil": _FACIL,
    }
    about = "an argument of the model's Python function"
    others = {
        name: _switch(about) if default is False else _value("X", about, _literal)
        for name, default in model_keywords().items()
        if not any(name in section for section in sections.values())
    }
    return sections | {"other models": others} | _READING


def of_predict() -> Sections:
    """The options of ``pyfairml predict``."""
    reasons = "add the N variables that most lowered each row's score (default 4)"
    terms = "add the linear predictor, and each term's contribution to it"
    files = {
        "output": _value("FILE", ".csv, .tsv, .xlsx or .parquet; by default, CSV on stdout"),
        "keep": _many("COLUMN", "copy only this column"),
        "prefix": _value("TEXT", "put this before the new columns' names", default=""),
    }
    scores = {
        "link": _switch("add the linear predictor"),
        "type": _value("terms", terms, choices=["response", "link", "class", "terms"]),
        "reasons": _value("N", reasons, int, nargs="?", const=4),
        "positive": _value("CLASS", "for --reasons: the class whose probability is meant"),
        "raised": _switch("for --reasons: those that raised the score, as for a price"),
        "threshold": _value("P", "select above P, not the model's threshold", number),
        "times": _value("T,T", "for Cox: add survival past these times", numbers, action="extend"),
        **{role: _ROWS[role] for role in ("offset", "exposure")},
    }
    inputs = {"MODEL": _MODEL, "DATA": _DATA, "trusted": _TRUSTED}
    return {"files": inputs | files, "the scores": scores} | _READING


def of_audit() -> Sections:
    """The options of ``pyfairml audit``."""
    inputs = {
        "MODEL": _MODEL | {"nargs": "?"},
        "DATA": _DATA,
        "scores": _SCORES,
        "response": _value("COLUMN", "for --scores: what happened, as on the left of a formula"),
        "trusted": _TRUSTED,
    }
    audit = AUDIT | _REPORT | {"full": _switch("print every table"), "seed": _SEED}
    return {"inputs": inputs, "decisions": DECISION, "the audit": audit, "rows": _ROWS} | _READING


def of_report() -> Sections:
    """The options of ``pyfairml report``."""
    inputs = {"MODEL": _MODEL, "DATA": _DATA | {"nargs": "?"}, "trusted": _TRUSTED}
    output = {"output": _REPORT["report"] | {"required": True}, "title": _REPORT["title"]}
    audit = AUDIT | {role: _ROWS[role] for role in ("weights", "offset", "exposure")}
    audit |= {"scores": _SCORES, "seed": _SEED}
    return {"files": inputs | output, "decisions": DECISION, "the audit": audit} | _READING
