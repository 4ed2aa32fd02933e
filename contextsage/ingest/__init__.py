"""Records the compactions that other systems made."""
