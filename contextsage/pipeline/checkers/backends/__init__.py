"""The ways to judge a claim. Each implements `Backend` of `protocol.py`."""
