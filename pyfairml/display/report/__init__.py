"""A report for a reviewer. Sections are built as plain content, which templates then lay out."""

from pyfairml.display.report.build import write_audit_report, write_report
from pyfairml.display.report.layout import check_report_path

__all__ = ["check_report_path", "write_audit_report", "write_report"]
