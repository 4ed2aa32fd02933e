"""Finds the texts, and the places in them, that share words with a query."""
