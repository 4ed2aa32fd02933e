"""The provenance store: the only part that speaks SQL."""

from contextsage.store.api import ProvenanceStore

__all__ = ["ProvenanceStore"]
