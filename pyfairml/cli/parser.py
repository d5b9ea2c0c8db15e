"""The commands, and the parsing of a command line."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import pyfairml
from pyfairml.cli import options
from pyfairml.cli.messages import flag, one_line
from pyfairml.core.errors import suggestion


class _Command(NamedTuple):
    purpose: str
    usage: str
    sections: Callable[[], options.Sections]
    examples: list[str]


_FIT = 'fit loans.csv --formula "default ~ ." --sensitive sex --sensitive race \\\n     '
COMMANDS = {
    "demo": _Command("fit real data that is already installed", "", dict, ["demo"]),
    "fit": _Command(
        "fit a model to a file, and print its summary",
        "DATA --formula FORMULA --sensitive COLUMN --r R ",
        options.of_fit,
        [
            f"{_FIT} --family binomial --r 0.05 --save model.pfm --report report.html",
            f"{_FIT} --family binomial --r 0:0.2:0.02 --cv 5 --max-unfairness 0.1",
            f"{_FIT} --model rate_logit --min-ratio 0.8 --rate 0.7 --positive 0 --test 0.25",
            'fit pay.xlsx --formula "salary ~ . - id" --sensitive sex --model facil --r 0.1',
        ],
    ),
    "predict": _Command(
        "score a file with a saved model",
        "MODEL DATA ",
        options.of_predict,
        [
            "predict model.pfm new.csv --output scores.csv",
            "predict model.pfm new.csv --reasons --positive repaid --keep id",
            "predict cox.pfm patients.xlsx --times 365,730 --keep id",
        ],
    ),
    "audit": _Command(
        "measure a saved model, or a file's own scores, in each group",
        "[MODEL] DATA ",
        options.of_audit,
        [
            "audit loans.csv --scores score --response default --by sex --positive 0 --rate 0.7",
            'audit model.pfm test.csv --by race --by "I(age > 40)" --reference race=White',
            "audit model.pfm test.csv --scores old_score --threshold 0.3 --json",
        ],
    ),
    "report": _Command(
        "write a report on a saved model",
        "MODEL [DATA] --output FILE ",
        options.of_report,
        ["report model.pfm test.csv --output report.html"],
    ),
}


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one line."""

    def __init__(self, prog: str, examples: list[str], **settings: Any) -> None:
        super().__init__(
            prog,
            epilog="\n  pyfairml ".join(["examples:", *examples]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # one in a script would break as soon as an option was added
            **settings,
        )

    def error(self, message: str) -> NoReturn:
        message = one_line(message[0].upper() + message[1:])
        stop = "" if message.endswith((".", "?")) else "."
        self.exit(2, f"pyfairml: error: {message}{stop} See {self.prog} --help.\n")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """The options of a command line. Only the command that it names is set up."""
    about = "Fit regressions whose dependence on sensitive attributes is bounded."
    examples = [command.examples[0] for command in COMMANDS.values()]
    parser = _Parser("pyfairml", examples, description=f"{about} Each command has a --help.")
    parser.add_argument("--version", action="version", version=f"pyfairml {pyfairml.__version__}")
    listed = parser.add_subparsers(
        dest="command", metavar="COMMAND", required=True, parser_class=argparse.ArgumentParser
    )
    for name, command in COMMANDS.items():
        listed.add_parser(name, help=command.purpose)
    return _parse_command(parser.parse_args(words[:1]).command, words[1:])


def _parse_command(name: str, words: Sequence[str]) -> argparse.Namespace:
    purpose, usage, sections, examples = COMMANDS[name]
    about, usage = f"{purpose[0].upper()}{purpose[1:]}.", f"%(prog)s {usage}[options]"
    parser, known = (
        _Parser(f"pyfairml {name}", examples, description=about, usage=usage),
        ["--help"],
    )
    parser.set_defaults(command=name)
    for title, section in (sections() | {"messages": options.MESSAGES}).items():
        group = parser.add_argument_group(title)
        for key, settings in section.items():
            if key.isupper():
                group.add_argument(key.lower(), metavar=key, **settings)
            else:
                known += group.add_argument(flag(key), dest=key, **settings).option_strings
    for word in (word.partition("=")[0] for word in words):
        if word == "--":
            break
        if word.startswith("--") and word not in known:
            is_rs = word == "--unfairness" and "--r" in known  # the argument's name in R
            advice = " Did you mean '--r'?" if is_rs else suggestion(word, known)
            parser.error(f"There is no option {word}.{advice}")
    found, extra = parser.parse_known_intermixed_args(words)
    if extra:
        parser.error(
            f"Did not expect {extra[0]!r}. Put a formula in quotes, and repeat an option to give "
            "it several values."
        )
    return found
