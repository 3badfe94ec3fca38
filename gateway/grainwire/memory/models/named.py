"""From a model as it is written on a command line, such as `ollama:qwen3`, to its client."""

from pathlib import Path
from typing import Any

from ...oms.errors import brief
from ..embeddings import EmbeddingProvider, MiniLMProvider
from . import served
from .language import ModelError

_SERVED = "ollama:MODEL, openai:MODEL or gemini:MODEL"


def embedder_named(name: str, url: str | None = None) -> EmbeddingProvider | None:
    kind, _, model = name.partition(":")
    if url and kind in ("none", "minilm"):
        raise ModelError(f"the embedder {kind} has no server, so it takes no address")
    if name == "none":
        return None
    if kind == "minilm":
        return MiniLMProvider(Path(model)) if model else MiniLMProvider()
    if kind == "ollama" and model:
        return served.OllamaEmbeddingProvider(model, url)
    if kind in ("openai", "gemini") and model:
        return served.OpenAIEmbeddingProvider(model, url or _home(kind))
    raise ModelError(f"{brief(name)} is no embedder: write none, minilm, minilm:FOLDER, {_SERVED}")


def client_named(name: str, url: str | None = None, **settings: Any) -> served.ChatClient:
    kind, _, model = name.partition(":")
    if kind == "ollama" and model:
        return served.OllamaLLMClient(model, url, **settings)
    if kind in ("openai", "gemini") and model:
        return served.OpenAILLMClient(model, url or _home(kind), **settings)
    raise ModelError(f"{brief(name)} is no language model: write {_SERVED}")


def _home(kind: str) -> str:
    return served.GEMINI if kind == "gemini" else served.OPENAI
