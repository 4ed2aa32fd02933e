"""Holds the queries behind the store's methods."""
