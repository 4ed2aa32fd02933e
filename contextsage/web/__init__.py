"""Serves the explorer, a read-only web application for auditors."""

from contextsage.web.app import create_app

__all__ = ["create_app"]
