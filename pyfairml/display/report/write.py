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
from pyfairml.display.report.build import audit_report, build, warnings_section
from pyfairml.display.report.call import reproduction
from pyfairml.display.report.content import Part, Picture, Report, Section, left_out
from pyfairml.display.report.layout import FORMATS, Format
from pyfairml.evaluation.audit import Findings
from pyfairml.evaluation.comparators import audit_model
from pyfairml.evaluation.options import AuditOptions
from pyfairml.files.atomic import atomic_write, check_output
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
    """Write a report, and return what to warn of."""
    form, options, loaded = (
        check_report_path(path),
        AuditOptions.of("report", given),
        model.sample is None,
    )
    output = check_output(path, [data] if is_path(data) else [])
    if title is not None and not isinstance(title, str):
        raise InputError(f"title must be text, not {type(title).__name__}.")
    audited = None
    if data is not None or not loaded or set(given) - {"alpha"}:
        audited = audit_model(model, data, options)
        model = audited.model
    notes: list[Note] = []
    report = build(model, audited, title, options.alpha, notes)
    report, images = _drawn(report, form, notes)
    first, *rest = report.sections
    asked = {**({} if title is None else {"title": title}), **given}
    last = Section("call", "To reproduce", list(reproduction(model, output, data, asked, loaded)))
    sections = [first, warnings_section(model, audited, notes), *rest, last]
    _save(replace(report, sections=sections), images, form, output)
    return [*(audited.findings.warnings if audited else ()), *notes]


def write_audit_report(findings: Findings, path: str | os.PathLike[str], title: Any) -> list[Note]:
    """Write the report of an audit alone, and return what to warn of."""
    form, output, notes = check_report_path(path), check_output(path, []), list[Note]()
    _save(*_drawn(audit_report(findings, title), form, notes), form, output)
    return notes


def _drawn(report: Report, form: Format, notes: list[Note]) -> tuple[Report, dict[str, bytes]]:
    """Each picture's image, and the report without those that cannot be drawn."""
    images: dict[str, bytes] = {}

    def drawn(part: Part) -> Part:
        if isinstance(part, Picture):
            try:
                images[part.name] = form.image_of(part)
            except FairModelError as error:
                return left_out(f"the figure of {part.name}", error, notes)
        return part

    sections = [replace(one, parts=list(map(drawn, one.parts))) for one in report.sections]
    return replace(report, sections=sections), images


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
