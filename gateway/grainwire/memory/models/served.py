"""Models behind a server: Ollama's own protocol, and OpenAI's, which most others speak."""

import base64
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..embeddings import Vectors, as_vectors
from .endpoint import Endpoint, host_of
from .language import MOST_CHARACTERS, ModelError, PromptedClient, without_thoughts

OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"

_OLLAMA_PORT = 11434
_KEY_VARIABLES = {host_of(OPENAI): "OPENAI_API_KEY", host_of(GEMINI): "GEMINI_API_KEY"}
_BATCH = 64  # texts in one request; Gemini takes 100 at most
_EMBEDDED_CHARACTERS = 8000  # of one text

Message = dict[str, Any]  # `role` and `content`


def _ollama(url: str | None, timeout: float, api_key: str | None) -> Endpoint:
    url = url or os.environ.get("OLLAMA_HOST") or "127.0.0.1"
    if "://" not in url:  # as OLLAMA_HOST is usually written
        url = f"http://{url}" if ":" in url.rpartition("]")[2] else f"http://{url}:{_OLLAMA_PORT}"
    return Endpoint(url, timeout, api_key or os.environ.get("GRAINWIRE_MODEL_KEY"))


def _openai(url: str | None, timeout: float, api_key: str | None) -> Endpoint:
    """A maker's own variable is read only for that maker's host, so that it reaches no other."""
    url = url or OPENAI
    own = _KEY_VARIABLES.get(host_of(url))
    key = api_key or (own and os.environ.get(own)) or os.environ.get("GRAINWIRE_MODEL_KEY")
    if own and not key:
        raise ModelError(f"{host_of(url)} needs a key: put it in {own}")
    return Endpoint(url, timeout, key)


def _part(answer: Any, *path: str | int) -> Any:
    try:
        for step in path:
            answer = answer[step]
    except (LookupError, TypeError):
        raise ModelError(f"the model's answer has no {'.'.join(map(str, path))}") from None
    return answer


class ChatClient(PromptedClient):
    """An `LLMClient` that also holds a conversation."""

    _connect = staticmethod(_openai)

    def __init__(
        self,
        model: str,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = 120.0,
        temperature: float | None = 0.3,
        max_tokens: int = 500,
    ) -> None:
        self.model = model
        self._endpoint = self._connect(url, timeout, api_key)
        self._sampling = {} if temperature is None else {"temperature": temperature}
        self._max_tokens = max_tokens

    def chat(
        self,
        messages: Sequence[Message],
        schema: Mapping[str, Any] | None = None,
        png: bytes | None = None,
    ) -> str:
        """The model's next turn. `schema` asks for JSON of it; `png` goes with the last message."""
        image = base64.b64encode(png).decode() if png else None
        text = self._reply([dict(message) for message in messages], schema, image)
        if not isinstance(text, str):
            raise ModelError(f"{self.model} gave no text; max_tokens may be too low for it")
        return without_thoughts(text)[: max(MOST_CHARACTERS, 8 * self._max_tokens)]

    def _complete(self, prompt: str) -> str:
        return self.chat([{"role": "user", "content": prompt}])

    @abstractmethod
    def _reply(self, messages: list[Message], schema: Any, image: str | None) -> Any: ...


class OllamaLLMClient(ChatClient):
    """A model that Ollama serves, at `url`, else at OLLAMA_HOST, else on this host."""

    _connect = staticmethod(_ollama)

    def _reply(self, messages: list[Message], schema: Any, image: str | None) -> Any:
        if image:
            messages[-1]["images"] = [image]
        body = {"model": self.model, "messages": messages, "stream": False, "think": False}
        body["options"] = {"num_predict": self._max_tokens, **self._sampling}
        if schema:
            body["format"] = schema
        return _part(self._endpoint.post("/api/chat", body), "message", "content")


class OpenAILLMClient(ChatClient):
    """A model at any server that speaks OpenAI's protocol. `url` usually ends in /v1."""

    def _reply(self, messages: list[Message], schema: Any, image: str | None) -> Any:
        if image:
            messages[-1]["content"] = [
                {"type": "text", "text": messages[-1]["content"]},
                {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}},
            ]
        # OpenAI renamed the limit, and its newer models refuse the name that other servers need.
        limit = "max_completion_tokens" if self._endpoint.url == OPENAI else "max_tokens"
        body = {"model": self.model, "messages": messages, limit: self._max_tokens}
        if schema:
            wanted = {"name": "answer", "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        answer = self._endpoint.post("/chat/completions", {**body, **self._sampling})
        return _part(answer, "choices", 0, "message", "content")


class _ServedEmbeddings(ABC):
    _connect = staticmethod(_openai)
    _protocol = "openai"

    def __init__(
        self,
        model: str,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = 30.0,
        dim: int | None = None,
    ) -> None:
        self.model = model
        self.name = f"{self._protocol}:{model}"
        self._endpoint = self._connect(url, timeout, api_key)
        self._dim = dim

    @cached_property
    def dim(self) -> int:
        """Asks the server, unless it was given or an answer has shown it."""
        return self._dim or int(self.embed(["dimension"]).shape[1])

    def embed(self, texts: Sequence[str]) -> Vectors:
        if not texts:
            return np.empty((0, self.dim), dtype=np.float32)
        texts = [text[:_EMBEDDED_CHARACTERS] or " " for text in texts]  # servers refuse ""
        parts = []
        for start in range(0, len(texts), _BATCH):
            batch = texts[start : start + _BATCH]
            parts.append(as_vectors(self._rows(batch), len(batch), self._dim))
            self._dim = parts[-1].shape[1]
        return np.concatenate(parts)

    @abstractmethod
    def _rows(self, texts: list[str]) -> Any: ...


class OllamaEmbeddingProvider(_ServedEmbeddings):
    """An embedding model that Ollama serves, at `url`, else at OLLAMA_HOST, else on this host."""

    _connect = staticmethod(_ollama)
    _protocol = "ollama"

    def _rows(self, texts: list[str]) -> Any:
        answer = self._endpoint.post("/api/embed", {"model": self.model, "input": texts})
        return _part(answer, "embeddings")


class OpenAIEmbeddingProvider(_ServedEmbeddings):
    """An embedding model at any server that speaks OpenAI's protocol."""

    def _rows(self, texts: list[str]) -> Any:
        answer = self._endpoint.post("/embeddings", {"model": self.model, "input": texts})
        try:  # in any order; Gemini leaves out an index of 0
            items = sorted(_part(answer, "data"), key=lambda item: item.get("index") or 0)
        except (AttributeError, TypeError):
            raise ModelError("the model's answer has no list of embeddings") from None
        return [_part(item, "embedding") for item in items]
