"""Shortening what is repetitive: logs, JSON, tables and code."""
