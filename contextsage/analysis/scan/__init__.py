"""Turns text into the spans of values, by their shape and by their place."""
