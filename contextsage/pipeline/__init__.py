"""The stages that every compaction goes through. `run.py` shows them in order."""
