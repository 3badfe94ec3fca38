"""Models behind a server: Ollama's own protocol, and OpenAI's, which most others speak."""

import base64
import http.client
import json
import math
import os
import threading
import time
import urllib.error
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from ...oms.errors import brief
from . import served
from .embeddings import EmbeddingProvider, MiniLMProvider, Vectors, as_vectors
from .language import MOST_CHARACTERS, ModelError, PromptedClient, without_thoughts

MOST_BYTES = 16 << 20  # of an answer
_BUSY = (429, 502, 503)
_ATTEMPTS = 3
_THIS_HOST = ("localhost", "127.0.0.1", "::1")
OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"

_OLLAMA_PORT = 11434
_BATCH = 64  # texts in one request; Gemini takes 100 at most
_EMBEDDED_CHARACTERS = 8000  # of one text

Message = dict[str, Any]  # `role` and `content`
_SERVED = "ollama:MODEL, openai:MODEL or gemini:MODEL"


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the key to another host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.query:
            raise ModelError("a model's address holds no password or query; give a key instead")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise ModelError(f"{brief(url)} is not an address such as http://HOST:PORT")


class Endpoint:
    """`timeout` is in seconds, for the whole of a call: name, connection, retries and answer."""

    def __init__(self, url: str, timeout: float, key: str | None = None) -> None:
        if not 0 < timeout < math.inf:
            raise ModelError(f"a timeout is a number of seconds above 0, not {brief(timeout)}")
        self.url = url.rstrip("/")
        self._timeout = timeout
        self._key = (key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelError("the model's key holds a character that no key has")
        proxies = urllib.request.ProxyHandler({} if host_of(url) in _THIS_HOST else None)
        self._opener = urllib.request.build_opener(proxies, _NoRedirects)

    def post(self, path: str, body: dict[str, Any]) -> Any:
        headers = {"Content-Type": "application/json", "User-Agent": "grainwire"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers)
        deadline = time.monotonic() + self._timeout
        answer: Future[Any] = Future()

        def ask() -> None:
            try:
                answer.set_result(self._ask(request, deadline))
            except Exception as error:
                answer.set_exception(error)

        # A socket's timeout bounds neither a name lookup nor a server that trickles.
        threading.Thread(target=ask, name="model request", daemon=True).start()
        if not wait([answer], self._timeout).done:
            raise self._late()
        return answer.result()

    def _ask(self, request: urllib.request.Request, deadline: float) -> Any:
        for attempt in range(1, _ATTEMPTS + 1):
            status, retry_after, content = self._exchange(request, deadline)
            pause = float(retry_after) if retry_after.isdecimal() else attempt / 2
            if status not in _BUSY or attempt == _ATTEMPTS or time.monotonic() + pause > deadline:
                break
            time.sleep(pause)
        if status != 200:
            raise ModelError(f"{request.full_url} answered {status}: {self._reason(content)}")
        try:
            return json.loads(content)
        except (ValueError, RecursionError):
            raise ModelError(f"{request.full_url} did not answer with JSON") from None

    def _exchange(self, request: urllib.request.Request, deadline: float) -> tuple[int, str, bytes]:
        try:
            try:
                response = self._opener.open(request, timeout=self._timeout)
            except urllib.error.HTTPError as refusal:
                response = refusal
            content = bytearray()
            with response:
                while piece := response.read1(1 << 16):
                    content += piece
                    if len(content) > MOST_BYTES:
                        raise ModelError(f"{self.url} answered with over {MOST_BYTES >> 20} MB")
                    if time.monotonic() > deadline:
                        raise self._late()
            return response.status, response.headers.get("Retry-After", ""), bytes(content)
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, TimeoutError):
                raise self._late() from None
            reason = getattr(cause, "strerror", None) or brief(str(cause))
            raise ModelError(f"no answer from a model at {self.url}: {reason}") from error

    def _late(self) -> ModelError:
        return ModelError(f"the model at {self.url} took longer than {self._timeout:g} s")

    def _reason(self, content: bytes) -> str:
        """The server's own words, from any of the usual wrappings, and never the key."""
        found: Any = content[:4000].decode(errors="replace")
        try:
            found = json.loads(found)
            found = (found[0] if isinstance(found, list) else found)["error"]
            found = found["message"]
        except (ValueError, LookupError, TypeError, RecursionError):
            pass
        text = str(found).replace(self._key, "[key]") if self._key else str(found)
        return "".join(filter(str.isprintable, " ".join(text.split())))[:300] or "no reason given"


_KEY_VARIABLES = {host_of(OPENAI): "OPENAI_API_KEY", host_of(GEMINI): "GEMINI_API_KEY"}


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
