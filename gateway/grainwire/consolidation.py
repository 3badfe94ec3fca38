"""Language models for `SpatioTemporalMemory`'s gists and entities. This module is public."""

from .memory.models import InferenceLLMClient, LLMClient, ModelError
from .memory.models_served import OllamaLLMClient, OpenAILLMClient

__all__ = ["InferenceLLMClient", "LLMClient", "ModelError", "OllamaLLMClient", "OpenAILLMClient"]
