"""Finds and folds logs."""
