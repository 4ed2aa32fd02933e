"""The pipeline as middleware for LangChain's `create_agent`."""

from contextsage.middleware.middleware import IntelligentSummarizationMiddleware

__all__ = ["IntelligentSummarizationMiddleware"]
