"""Says what went wrong, without ever repeating a conversation's text."""

import logging
import traceback

from contextsage.errors import ContextSageError

logger = logging.getLogger("contextsage")


def describe_failure(error: Exception) -> str:
    """Returns a sentence for the auditor, and logs where an unexpected error arose.

    Only this package's errors are known to hold no content, so another's text is left out.
    """
    if isinstance(error, ContextSageError):
        text = str(error)
        return f"{text[:1].upper()}{text[1:].rstrip('.')}."
    kind, frame = type(error).__name__, traceback.extract_tb(error.__traceback__)[-1]
    logger.error("The explorer met %s at %s, line %s", kind, frame.filename, frame.lineno)
    return f"An unexpected error occurred, of the kind {kind}."
