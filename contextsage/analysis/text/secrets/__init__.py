"""Finds passwords, keys, card numbers and the like in one text, so that none is restated."""

from contextsage.analysis.text.secrets.find import find_secrets, mask_secrets
from contextsage.analysis.text.secrets.spans import MASK, Secret, overwrite_secrets, replace_secrets

__all__ = ["MASK", "Secret", "find_secrets", "mask_secrets", "overwrite_secrets", "replace_secrets"]
