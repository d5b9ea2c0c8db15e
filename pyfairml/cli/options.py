"""The command line's spelling of each argument of the library, in options and in messages."""

import ast
import re
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterable
from typing import Any

_LONGEST_GRID = 1001
_SHORT = {"na_values": "--na", "n_jobs": "--jobs", "intersections": "--no-intersections"}


def flag(name: str) -> str:
    """The option that stands for a keyword."""
    return _SHORT.get(name, f"--{name.rstrip('_').replace('_', '-')}")


def number(text: str) -> float:
    """One number."""
    try:
        return float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number, such as 0.05") from None


def numbers(text: str) -> list[float]:
    """Numbers between commas, of which any may be a range, FROM:TO:STEP."""
    _refuse_decimal_comma(r"\d+,0\d+", text)
    values = []
    for part in text.split(","):
        ends = [number(end) for end in part.split(":")]
        if len(ends) == 1:
            values += ends
            continue
        if len(ends) != 3 or not ends[2] > 0 or not ends[0] <= ends[1]:
            raise ArgumentTypeError(
                f"write a range as FROM:TO:STEP, as in 0:0.2:0.05, not {part!r}"
            )
        steps = (ends[1] - ends[0]) / ends[2] + 1e-9
        if not steps < _LONGEST_GRID:
            raise ArgumentTypeError(
                f"{part!r} has over {_LONGEST_GRID:,} values; take larger steps"
            )
        values += [float(f"{ends[0] + i * ends[2]:.12g}") for i in range(int(steps) + 1)]
    return list(dict.fromkeys(values))


def bounds(text: str) -> list[float]:
    """Values of r. None is above 1, so 0,25 can only be a number with a decimal comma."""
    _refuse_decimal_comma(r"0,(?!1$)\d*[1-9]\d*", text)
    return numbers(text)


def _refuse_decimal_comma(pattern: str, text: str) -> None:
    if re.fullmatch(pattern, text):
        raise ArgumentTypeError(f"commas separate values, so write {text.replace(',', '.')}")


def _scale(text: str) -> Any:
    if text.isalpha():
        return text
    values = [number(part) for part in text.split(",")]
    return values if len(values) > 1 else values[0]


def _landmarks(text: str) -> int:
    if text == "none" or text.isdecimal():
        return text != "none" and int(text)
    raise ArgumentTypeError(f"give a number of rows, or none, not {text!r}")


def _bins(text: str) -> int | list[float]:
    return int(text) if text.isdecimal() else numbers(text)


def _definition(text: str) -> Any:
    if "=" not in text:
        return text
    parts = [part.partition("=") for part in text.split(",")]
    return {name.strip(): number(weight) for name, _, weight in parts}


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _value(metavar: str, help: str, type: Any = str) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, "type": type}


def _many(metavar: str, help: str) -> dict[str, Any]:
    return {"metavar": metavar, "help": f"{help}; may be repeated", "action": "append"}


def _switch(help: str) -> dict[str, Any]:
    return {"help": help, "action": "store_const", "const": True}


#: The keywords of ``read_table``.
FILE_OPTIONS = {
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

#: The keywords of the fitting functions, under their headings in the help.
_MODEL_OPTIONS = {
    "the model": {
        "family": _value("NAME", "{families}, or statsmodels' own, as 'Binomial(CLogLog())'"),
        "ties": _value("RULE", "for Cox: breslow (the default) or efron"),
        "definition": _value(
            "NAME",
            "{definitions}, or a mix such as sp-komiyama=0.7,if-berk=0.3; for facil, eo or dp",
            _definition,
        ),
        "lambda_": _value("X", "a ridge penalty on the predictors", number),
        "lambda_r": _value("X", "in place of --r, a fixed penalty", number),
        "max_abs_cov": _value("X", "in place of --r, a bound on covariance", number),
        "engine": _value("NAME", "{engines}"),
    },
    "the rows": {
        "weights": _value("COLUMN", "the weight of each row"),
        "weight_type": _value("TYPE", "sampling (the default) or frequency"),
        "offset": _value("COLUMN", "added to the linear predictor"),
        "exposure": _value("COLUMN", "time at risk; its log is added to the linear predictor"),
        "id": _value("COLUMN", "for Cox: the person to whom each row belongs"),
        "outliers": _value(
            "WHAT", "set-aside (the default) rows that would carry the bound, or keep"
        ),
        "missing": _value("WHAT", "drop incomplete rows (the default), or raise an error"),
    },
    "standard errors": {
        "cov_type": _value("TYPE", "{covariances}; by default HC3, or with --groups, jackknife"),
        "groups": _value("COLUMN", "the cluster of each row"),
        "confidence": _value("LEVEL", "make the bound hold in the population; say 0.95", number),
    },
    "facil": {
        "mu": _value("X", "in place of --r, the weight of the dependence penalty", number),
        "kernel": _value("NAME", "rbf (the default), linear, or another kernel's name"),
        "length_scale": _value("X", "one number, one for each column (1,2.5), or ard", _scale),
        "sensitive_kernel": _value("NAME", "the kernel on the sensitive attributes"),
        "sensitive_length_scale": _value("X", "its length scale", _scale),
        "normalised": {
            "metavar": "full",
            "help": "use the normalised dependence (NFACIL)",
            "nargs": "?",
            "const": True,
            "choices": ["full"],
        },
        "eps": _value("X", "the regulariser of --normalised", number),
        "landmarks": _value("N", "approximate the kernel on N rows; none for exact", _landmarks),
        "gp": _switch("fit the Gaussian-process form"),
        "aware": _switch("let predictions use the sensitive attributes"),
    },
}
_MODEL_KEYWORDS = [name for group in _MODEL_OPTIONS.values() for name in group]
#: The keywords that have options of another form, or take a Python function.
_NOT_OPTIONS = ("formula", "data", "sensitive", "r", "random_state", "covfun")


def model_options() -> dict[str, dict[str, Any]]:
    """An option for each keyword of each registered model, with the choices registered now."""
    from pyfairml.api.common import MODELS
    from pyfairml.engines import ENGINES
    from pyfairml.fairness.registry import DEFINITIONS
    from pyfairml.families import FAMILIES
    from pyfairml.inference.meat import COV_TYPES

    choices: dict[str, Any] = {
        "families": FAMILIES,
        "definitions": DEFINITIONS,
        "engines": ENGINES,
        "covariances": COV_TYPES,
    }
    listed = {key: ", ".join(names) for key, names in choices.items()}
    options = {title: dict(group) for title, group in _MODEL_OPTIONS.items()}
    for model, entry in MODELS.items():
        for name, parameter in entry.signature.parameters.items():
            if name not in _NOT_OPTIONS and not any(name in group for group in options.values()):
                help = f"see help(pyfairml.{model})"
                made = _switch(help) if parameter.default is False else _value("X", help, _literal)
                options.setdefault(model, {})[name] = made
    for group in options.values():
        for name, option in group.items():
            models = [model for model in MODELS if name in MODELS[model].signature.parameters]
            only = f" [{', '.join(models)}]" if len(models) < len(MODELS) / 2 else ""
            group[name] = option | {"help": option["help"].format_map(listed) + only}
    return options


VALIDATION_OPTIONS = {
    "cv": _value("FOLDS", "cross-validate; 10 folds if --r has several values", int),
    "max_unfairness": _value("X", "choose among those within X on the test folds", number),
    "loss": _value("NAME", "the column of the table to choose by, such as auc"),
    "runs": _value("N", "repeat with N random divisions", int),
    "n_jobs": _value("N", "the number of processes, or -1 for one on each core", int),
}

#: The keywords of ``audit`` and ``report``.
AUDIT_OPTIONS = {
    "by": _many("COLUMN", "audit by this column, in place of the sensitive ones"),
    "threshold": _value("X", "select the rows predicted above X (two classes: 0.5)", number),
    "positive": _value("CLASS", "the class that counts as selected"),
    "bins": _value("N", "the bins of a number: how many (default 4), or cuts as 30,50", _bins),
    "intersections": _switch("do not cross the attributes") | {"const": False},
    "horizon": _value("T", "for Cox: audit the probability of the event by time T", number),
    "min_size": _value("N", "flag groups with fewer rows (default 30)", int),
    "permutations": _value("N", "for the tests of dependence (default 999); 0 skips them", int),
    "alpha": _value("X", "intervals have level 1 - X (default 0.05)", number),
}

#: For new rows, the columns that may have other names than in training.
NEW_ROLES = {
    role: _value("COLUMN", f"the {role}, if the column has a new name")
    for role in ("weights", "offset", "exposure")
}


def given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the options that the user gave, so that the library's defaults hold for the rest."""
    return {name: value for name in names if (value := vars(options)[name]) is not None}


_KEYWORDS = "|".join(
    [*_MODEL_KEYWORDS, *VALIDATION_OPTIONS, *AUDIT_OPTIONS, "r", "trusted", "full"]
)
_TURNED_OFF = {"landmarks": "--landmarks none", "intersections": "--no-intersections"}
_PYTHON = re.compile(
    rf"""(?<![\w=])'[^']*'|(?<![\w=])"[^"]*"  # the user's own text is left alone
    |\b\w+=(?:\[[^\]]*\]|'[^']*'|\w*)\ \((?P<both>--\w+(?:\ '[^']*'|\ \w+)?)\)
    |\b(?P<name>{_KEYWORDS})=(?P<value>'[^']*'|"[^"]*"|[\w.+-]*\w|)
    |\b(?P<bare>lambda_r?|max_abs_cov|weight_type|cov_type|length_scale|n_jobs)\b""",
    re.VERBOSE,
)


def in_flags(message: str) -> str:
    """A message of the library, with ``lambda_=0.1`` respelt as ``--lambda 0.1``."""

    def respell(found: re.Match[str]) -> str:
        if found["name"]:
            value = found["value"].strip("'\"")
            option = flag(found["name"])
            off = _TURNED_OFF.get(found["name"], f"no {option}")
            return {"True": option, "False": off}.get(value, f"{option} {value}".rstrip())
        return flag(found["bare"]) if found["bare"] else found["both"] or found[0]

    return _PYTHON.sub(respell, message)


# Names and levels come from files, and must not be able to steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text with its control characters spelt out."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def one_line(text: str) -> str:
    """A message with its line breaks taken out."""
    return printable(re.sub(r"\s*[\r\n]\s*", " ", text.strip()))
