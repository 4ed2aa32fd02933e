"""Holds the `demo` command, with its scripted incident and its replay of chat files."""
