"""Holds the explorer's views. Each takes a `Visit` and returns a response."""
