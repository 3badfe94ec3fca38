"""Embedding providers for `SpatioTemporalMemory`. This module is public."""

from .memory.models.embeddings import (
    CallableEmbeddingProvider,
    EmbeddingProvider,
    MiniLMProvider,
    NullEmbeddingProvider,
    SentenceTransformerProvider,
)
from .memory.models.served import OllamaEmbeddingProvider, OpenAIEmbeddingProvider

__all__ = [
    "CallableEmbeddingProvider",
    "EmbeddingProvider",
    "MiniLMProvider",
    "NullEmbeddingProvider",
    "OllamaEmbeddingProvider",
    "OpenAIEmbeddingProvider",
    "SentenceTransformerProvider",
]
