"""The commands, their options and their help."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import pyfairml
from pyfairml.cli.options import (
    AUDIT_OPTIONS,
    FILE_OPTIONS,
    NEW_ROLES,
    VALIDATION_OPTIONS,
    bounds,
    flag,
    model_options,
    number,
    numbers,
    one_line,
)
from pyfairml.core.errors import suggestion

_TABLE = "a CSV, TSV, Excel, Parquet, Stata, SPSS, SAS or R file"
_TITLE = {"metavar": "TEXT", "help": "the report's title"}
_FIT = 'fit loans.csv --formula "default ~ ." --sensitive sex --sensitive age \\\n     '


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, and name the option that was probably meant."""

    def __init__(self, **settings: Any) -> None:
        # An abbreviation in a script would break as soon as an option was added.
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings
        )

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        known = [name for name in self._option_string_actions if name.startswith("--")]
        own: Sequence[str] = args[:1] if self._subparsers else args
        for name in (word.partition("=")[0] for word in own):
            if name == "--":
                break
            if name.startswith("--") and name not in known:
                is_rs = name == "--unfairness" and "--r" in known  # the argument's name in R
                advice = " Did you mean '--r'?" if is_rs else suggestion(name, known)
                self.error(f"There is no option {name}.{advice}")
        options, extra = super().parse_known_args(args, namespace)
        if extra:
            self.error(
                f"Did not expect {extra[0]!r}. Put a formula in quotes, and repeat an option to "
                "give it several values."
            )
        return options, extra

    def error(self, message: str) -> NoReturn:
        message = one_line(message[0].upper() + message[1:])
        stop = "" if message.endswith((".", "?")) else "."
        self.exit(2, f"pyfairml: error: {message}{stop} See {self.prog} --help.\n")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """The options of a command line. Only the command that it names is set up."""
    examples = "\n".join(f"  pyfairml {command.examples[0]}" for command in COMMANDS.values())
    parser = _Parser(
        prog="pyfairml",
        description="Fit regressions whose dependence on sensitive attributes is bounded.",
        epilog=f"examples:\n{examples}\n\n"
        "Each command has its own --help. The exit status is 2 after an error.",
    )
    parser.add_argument("--version", action="version", version=f"pyfairml {pyfairml.__version__}")
    parsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        own = parsers.add_parser(
            name,
            help=command.purpose,
            description=f"{command.purpose[0].upper()}{command.purpose[1:]}.",
            usage=f"%(prog)s {command.usage}[options]",
            epilog="\n  pyfairml ".join(["examples:", *command.examples]),
        )
        if name in words[:1]:
            own.set_defaults(module=command.module)
            command.add_options(own)
            _add_general(own)
    return parser.parse_args(words)


def _add(parser: Any, title: str, options: Mapping[str, Mapping[str, Any]]) -> None:
    group = parser.add_argument_group(title)
    for name, settings in options.items():
        group.add_argument(flag(name), dest=name, **settings)


def _add_general(parser: Any) -> None:
    group = parser.add_argument_group("messages")
    for name, purpose in {
        "--json": "print the result as JSON",
        "--quiet": "put only warnings and errors on stderr",
        "--progress": "name each step even when stderr is not a terminal",
        "--traceback": "show where an internal fault arose",
    }.items():
        group.add_argument(name, action="store_true", help=purpose)


def _add_fit(parser: Any) -> None:
    from pyfairml.api.common import MODELS

    add = parser.add_argument
    add("data", metavar="DATA", help=_TABLE)
    add(
        "--formula",
        required=True,
        help='such as "y ~ x1 + np.log(x2)", "y ~ . - id" or "Surv(time, status) ~ ."',
    )
    add(
        "--sensitive",
        required=True,
        action="append",
        metavar="COLUMN",
        help="a sensitive column, or a term such as sex:race; may be repeated",
    )
    add(
        "--r",
        type=bounds,
        action="extend",
        help="the most unfairness allowed, from 0 (none) to 1 (no bound); or several values, as "
        "0.01,0.05 or FROM:TO:STEP, for cross-validation to choose from",
    )
    add(
        "--model",
        choices=list(MODELS),
        metavar="NAME",
        help=f"{', '.join(MODELS)}; by default frrm, or with --family, fgrrm",
    )
    add("--save", metavar="FILE", help="save the model, for predict, audit and report")
    add("--report", metavar="FILE", help="write a report: .html, .md or .tex")
    add("--bootstrap", type=int, metavar="N", help="take the standard errors from N refits")
    _add_seed(parser)
    _add(parser, "choosing r", VALIDATION_OPTIONS)
    for title, options in model_options().items():
        _add(parser, title, options)
    _add(parser, "the report", {"title": _TITLE, **AUDIT_OPTIONS})
    _add(parser, "reading DATA (seldom needed)", FILE_OPTIONS)


def _add_seed(parser: Any) -> None:
    parser.add_argument("--seed", type=int, metavar="N", help="for all that is random (default 0)")


def _add_saved_model(parser: Any, **of_data: str) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model saved by fit --save")
    parser.add_argument("data", metavar="DATA", help=_TABLE, **of_data)
    parser.add_argument(
        "--trusted", action="store_true", help="let the model's formula run any Python code"
    )
    _add(parser, "reading DATA (seldom needed)", FILE_OPTIONS)


def _add_predict(parser: Any) -> None:
    _add_saved_model(parser)
    add = parser.add_argument
    add("--output", metavar="FILE", help=".csv, .tsv, .xlsx or .parquet; by default, CSV on stdout")
    add("--keep", action="append", metavar="COLUMN", help="copy only this column; may be repeated")
    add("--prefix", default="", metavar="TEXT", help="put this before the new columns' names")
    add("--link", action="store_true", help="add the linear predictor")
    add(
        "--type",
        choices=["response", "link", "class", "terms"],
        metavar="terms",
        help="add the linear predictor, and each term's contribution to it",
    )
    add(
        "--reasons",
        type=int,
        nargs="?",
        const=4,
        metavar="N",
        help="add the N variables that most lowered each row's score (default 4)",
    )
    add("--positive", metavar="CLASS", help="for --reasons: the class whose probability is meant")
    add("--raised", action="store_true", help="for --reasons: those that raised it, as for a price")
    add("--threshold", type=number, metavar="P", help="select above P, not the model's threshold")
    add(
        "--times",
        type=numbers,
        action="extend",
        metavar="T,T",
        help="for Cox: add survival past these times",
    )
    for role in ("offset", "exposure"):
        add(flag(role), **NEW_ROLES[role])


def _add_audit(parser: Any) -> None:
    _add(parser, "the audit", AUDIT_OPTIONS | NEW_ROLES)
    _add_saved_model(parser)
    parser.add_argument("--full", action="store_true", help="print every table")
    _add_seed(parser)


def _add_report(parser: Any) -> None:
    _add(parser, "the audit", AUDIT_OPTIONS | NEW_ROLES)
    _add_saved_model(parser, nargs="?")
    parser.add_argument("--output", required=True, metavar="FILE", help=".html, .md or .tex")
    parser.add_argument("--title", **_TITLE)
    _add_seed(parser)


class _Command(NamedTuple):
    purpose: str
    usage: str
    add_options: Callable[[Any], None]
    module: str
    examples: list[str]


COMMANDS = {
    "demo": _Command(
        "fit real data that is already installed", "", lambda _: None, "demo", ["demo"]
    ),
    "fit": _Command(
        "fit a model to a file, and print its summary",
        "DATA --formula FORMULA --sensitive COLUMN --r R ",
        _add_fit,
        "fit",
        [
            f"{_FIT} --family binomial --r 0.05 --save model.pfm --report report.html",
            f"{_FIT} --family binomial --r 0:0.2:0.02 --cv 5 --max-unfairness 0.1",
            'fit pay.xlsx --formula "salary ~ . - id" --sensitive sex --model facil --r 0.1',
        ],
    ),
    "predict": _Command(
        "score a file with a saved model",
        "MODEL DATA ",
        _add_predict,
        "predict",
        [
            "predict model.pfm new.csv --output scores.csv",
            "predict model.pfm new.csv --reasons --positive repaid --keep id",
            "predict cox.pfm patients.xlsx --times 365,730 --keep id",
        ],
    ),
    "audit": _Command(
        "measure a saved model in each group of a file's rows",
        "MODEL DATA ",
        _add_audit,
        "audit",
        ["audit model.pfm test.csv", "audit model.pfm test.csv --by region --threshold 0.3 --json"],
    ),
    "report": _Command(
        "write a report on a saved model",
        "MODEL [DATA] --output FILE ",
        _add_report,
        "audit",
        ["report model.pfm test.csv --output report.html"],
    ),
}
