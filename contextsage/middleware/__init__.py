"""The pipeline as middleware for LangChain's `create_agent`."""

from contextsage.middleware.hooks import IntelligentSummarizationMiddleware

__all__ = ["IntelligentSummarizationMiddleware"]
