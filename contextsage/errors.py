"""Defines the errors. Their messages never hold conversation content, a key or a password."""


class ContextSageError(Exception):
    """Every error that ContextSage raises derives from this one."""


class ConfigurationError(ContextSageError, ValueError):
    """An argument or setting is wrong."""


class NotFoundError(ContextSageError, LookupError):
    """No record has the given summary ID."""


class StoreError(ContextSageError):
    """The provenance database could not be read or written."""


class SchemaError(StoreError):
    """The database's schema is too old or too new for this code."""


class StoreKeyError(StoreError):
    """The store's key is missing, or is not the one its records were made with."""


class CheckpointError(ContextSageError):
    """The checkpointer, or the storage of a sliding window, could not be read or written."""


class ModelError(ContextSageError):
    """The model failed, or gave an answer that cannot be used."""
