"""Measurements of this project and its peers. The Makefile has the commands."""
