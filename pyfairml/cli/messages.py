"""The library's keywords and messages, as a user of the command line should see them."""

import re

_FLAGS = {
    "na_values": "--na",
    "n_jobs": "--jobs",
    "intersections": "--no-intersections",
    "prediction": "--scores",
}
_TURNED_OFF = {"landmarks": "--landmarks none", "intersections": "--no-intersections"}
_PYTHON = re.compile(
    r"""(?<![\w=])'[^']*'|(?<![\w=])"[^"]*"  # the user's own text is left alone
    |\b\w+=(?:\[[^\]]*\]|'[^']*'|\w*)\ \((?P<both>--\w+(?:\ '[^']*'|\ \w+)?)\)
    |\b(?P<name>\w+)=(?P<value>'[^']*'|"[^"]*"|\[[^\]]*\]|\{[^}]*\}|[\w.+-]*\w|)
    |\b(?P<bare>lambda_r?|max_abs_cov|min_ratio|weight_type|cov_type|length_scale|n_jobs)\b""",
    re.VERBOSE,
)
# Names and levels come from files, and must not be able to steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def flag(name: str) -> str:
    """The option that stands for a keyword."""
    return _FLAGS.get(name, f"--{name.rstrip('_').replace('_', '-')}")


def in_flags(message: str, keywords: set[str]) -> str:
    """A message with ``lambda_=0.1`` respelt as ``--lambda 0.1``, for each of some keywords."""

    def respell(found: re.Match[str]) -> str:
        if found["name"] not in keywords:
            return flag(found["bare"]) if found["bare"] else found["both"] or found[0]
        option, value = flag(found["name"]), found["value"]
        if value in ("True", "False"):
            return option if value == "True" else _TURNED_OFF.get(found["name"], f"no {option}")
        quoted = re.findall(r"""["'](.*?)["'](?=[]},:]|$)""", value.replace("': '", "="))
        words = [word if re.fullmatch(r"[\w.=-]+", word) else f'"{word}"' for word in quoted]
        plain = value.strip("[]").replace(", ", ",")
        return " ".join(f"{option} {word}".rstrip() for word in words or [plain])

    return _PYTHON.sub(respell, message)


def printable(text: str) -> str:
    """Text with its control characters spelt out."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def one_line(text: str) -> str:
    """A message with its line breaks taken out."""
    return printable(re.sub(r"\s*[\r\n]\s*", " ", text.strip()))
