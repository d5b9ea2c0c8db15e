"""Checking a request for a report, and writing its files whole or not at all."""

import base64
import os
import re
import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyfairml.core.errors import FairModelError, InputError, Note
from pyfairml.design.table import is_path
from pyfairml.display.report.build import audit_report, model_report
from pyfairml.display.report.call import reproduction
from pyfairml.display.report.content import Omission, Part, Picture, Report, omission
from pyfairml.display.report.layout import FORMATS, Format
from pyfairml.evaluation.audit import Findings
from pyfairml.evaluation.comparators import audit_model
from pyfairml.evaluation.options import AuditOptions
from pyfairml.files.write import atomic_write, check_output
from pyfairml.fitted.model import FittedModel


def check_report_path(path: str | os.PathLike[str]) -> Format:
    """The format that a path's extension names."""
    if not is_path(path):
        raise InputError(
            "report takes the file to write first, as in report('report.html', data), not "
            f"{type(path).__name__}."
        )
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        hint = " For a PDF, print the HTML file or compile the LaTeX one." * (suffix == ".pdf")
        raise InputError(
            f"A report's name must end in .html, .tex or .md, and {Path(path).name!r} does not."
            f"{hint}"
        )
    return FORMATS[suffix]


def write_report(
    model: FittedModel,
    path: str | os.PathLike[str],
    data: Any,
    title: Any,
    given: Mapping[str, Any],
) -> list[Note]:
    """Write a model's report, and return what to warn of."""
    form, output = _request(path, title, [data] if is_path(data) else [])
    options, audited = AuditOptions.of("report", given), None
    call = reproduction(
        model, output, data, ({} if title is None else {"title": title}) | {**given}
    )
    if data is not None or model.sample is not None or set(given) - {"alpha"}:
        audited = audit_model(model, data, options)
    report, notes = model_report(audited.model if audited else model, audited, options.alpha, call)
    return [*notes, *_publish(report, title, form, output)]


def write_audit_report(findings: Findings, path: str | os.PathLike[str], title: Any) -> list[Note]:
    """Write the report of an audit alone, and return what to warn of."""
    form, output = _request(path, title, [])
    return _publish(audit_report(findings), title, form, output)


def _request(path: str | os.PathLike[str], title: Any, inputs: list[Any]) -> tuple[Format, Path]:
    if title is not None and not isinstance(title, str):
        raise InputError(f"title must be text, not {type(title).__name__}.")
    return check_report_path(path), check_output(path, inputs)


def _publish(report: Report, title: str | None, form: Format, output: Path) -> list[Note]:
    """Draw the pictures and write the files. The notes are on the parts that were left out."""
    images: dict[str, bytes] = {}

    def drawn(part: Part) -> Part:
        if isinstance(part, Picture):
            try:
                images[part.name] = form.image_of(part)
            except FairModelError as error:
                return omission(f"the figure of {part.name}", error)
        return part

    body, appendix = (
        [replace(section, parts=list(map(drawn, section.parts))) for section in sections]
        for sections in (report.body, report.appendix)
    )
    _save(Report(title or report.title, report.byline, body, appendix), images, form, output)
    parts = (part for section in (*body, *appendix) for part in section.parts)
    return [part.note for part in parts if isinstance(part, Omission)]


def _save(report: Report, images: Mapping[str, bytes], form: Format, output: Path) -> None:
    if form.image == "svg":
        files = {}
        sources = {
            name: f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}"
            for name, image in images.items()
        }
    else:
        sources = {name: f"{_folder(output)}/{name}.{form.image}" for name in images}
        files = {output.parent / sources[name]: image for name, image in images.items()}
    _write({output: form.render(report, sources).encode(errors="replace"), **files})


def _folder(output: Path) -> str:
    """The figures' folder: a name that needs no escape, and that no other report's has."""
    stem = re.sub(r"[^A-Za-z0-9_-]", "-", output.stem)
    mark = "" if stem == output.stem else f"-{zlib.crc32(os.fsencode(output.stem)):08x}"
    return f"{stem}{mark}_files"


def _write(files: Mapping[Path, bytes]) -> None:
    """No file is replaced until all are written, and the first is replaced last."""
    with ExitStack() as stack:
        for path, content in files.items():
            if not path.parent.is_dir():
                try:
                    path.parent.mkdir()
                except OSError as error:
                    raise InputError(
                        f"Cannot make the folder {str(path.parent)!r} for the report's figures: "
                        f"{error.strerror}. Give the report another name."
                    ) from error
            stack.enter_context(atomic_write(path)).write_bytes(content)
