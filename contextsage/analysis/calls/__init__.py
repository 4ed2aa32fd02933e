"""What each tool call did: its effect, its outcome, and the records in its result."""
