"""Language models for `SpatioTemporalMemory`'s gists and entities. This module is public."""

from .memory.models import InferenceLLMClient, LLMClient, ModelError

__all__ = ["InferenceLLMClient", "LLMClient", "ModelError"]
