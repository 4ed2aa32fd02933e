"""Helpers that know nothing of conversations or records."""
