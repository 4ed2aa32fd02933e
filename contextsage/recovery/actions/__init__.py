"""Follows a thread's tool calls: what each passed, where that came from, and how it ended."""
