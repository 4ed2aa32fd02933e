"""Renders one thread's records as a self-contained HTML page."""

from contextsage.report.page import render_report

__all__ = ["render_report"]
