"""Embedding providers for `SpatioTemporalMemory`. This module is public."""

from .memory.embeddings import (
    CallableEmbeddingProvider,
    EmbeddingProvider,
    MiniLMProvider,
    NullEmbeddingProvider,
    SentenceTransformerProvider,
)

__all__ = [
    "CallableEmbeddingProvider",
    "EmbeddingProvider",
    "MiniLMProvider",
    "NullEmbeddingProvider",
    "SentenceTransformerProvider",
]
