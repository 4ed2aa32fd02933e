"""Pure functions from text to units, facts and folded text."""
