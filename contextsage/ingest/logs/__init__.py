"""Records the compactions in the logs of coding agents, and sums up what they lost."""
