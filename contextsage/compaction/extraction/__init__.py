"""Fills the caller's schema from a conversation."""
