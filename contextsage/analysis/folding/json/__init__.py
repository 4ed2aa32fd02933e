"""Finds and folds JSON."""
