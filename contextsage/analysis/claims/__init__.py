"""The rules that check what a summary claims, and the inventions that they find."""
