"""The working state: what the user said, what was done and what is open, for the agent to read."""
