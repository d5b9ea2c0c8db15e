"""A report for a reviewer. Sections are built as plain content, which templates then lay out."""

from pyfairml.display.report.write import check_report_path, write_audit_report, write_report

__all__ = ["check_report_path", "write_audit_report", "write_report"]
