"""Holds the commands, grouped by the sections of `--help`."""
