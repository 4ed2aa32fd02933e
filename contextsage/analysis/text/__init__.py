"""Recognizes sentences, errors, secrets and log templates in plain text."""
