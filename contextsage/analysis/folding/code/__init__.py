"""Finds and folds listings of code."""
