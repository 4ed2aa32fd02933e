"""The one pipeline: cut, fold, summarize, validate, record."""
