"""Language models for `SpatioTemporalMemory`'s gists and entities. This module is public."""

from .memory.models.language import InferenceLLMClient, LLMClient, ModelError
from .memory.models.served import OllamaLLMClient, OpenAILLMClient

__all__ = ["InferenceLLMClient", "LLMClient", "ModelError", "OllamaLLMClient", "OpenAILLMClient"]
