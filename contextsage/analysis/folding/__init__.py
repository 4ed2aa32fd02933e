"""Shortens repetitive content (logs, JSON, tables and code) before the summary model reads it."""
