"""Manages the store's connections, tables, migrations and key."""
