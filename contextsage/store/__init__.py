"""The provenance store is the only part of the package that uses SQLAlchemy."""

from contextsage.store.api import ProvenanceStore

__all__ = ["ProvenanceStore"]
