"""Reads and erases the content of messages in the places that hold it."""
