"""Models behind a server: Ollama's own protocol, and OpenAI's, which most others speak."""

import base64
import http.client
import json
import math
import os
import re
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

from ...links.tls import opener
from ...oms.errors import brief
from . import served
from .embeddings import EmbeddingProvider, MiniLMProvider, Vectors, as_vectors
from .language import ModelError, PromptedClient

MOST_BYTES = 16 << 20  # of an answer
_BUSY = (429, 502, 503)
_ATTEMPTS = 3
_THIS_HOST = ("localhost", "127.0.0.1", "::1")
OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"

_OLLAMA_PORT = 11434
# Ollama's limits: a small model may ramble to the end of any, and one that thinks needs room.
_ANSWER_TOKENS, _THINKING_TOKENS = 1024, 8192
_LONGEST_ANSWER = 1 << 16  # characters
_RENAMED = re.compile("(?i)use .?max_completion_tokens")  # in a refusal
_BATCH = 64  # texts in one request; Gemini takes 100 at most
_EMBEDDED_CHARACTERS = 8000  # of one text

Message = dict[str, Any]  # `role` and `content`
Reply = tuple[Any, Any]  # the text, and why it ended
_SERVED = "ollama:MODEL, openai:MODEL or gemini:MODEL"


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
        self._opener = opener(proxies)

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
    """An `LLMClient` that also holds a conversation.

    By default it sets no temperature, which reasoning models refuse, and no token limit, since
    any is too short for one model's thinking or more than another's server allows.
    """

    _connect = staticmethod(_openai)

    def __init__(
        self,
        model: str,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = 120.0,
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> None:
        self.model = model
        self._endpoint = self._connect(url, timeout, api_key)
        self._sampling = {} if temperature is None else {"temperature": temperature}
        self._max_tokens = max_tokens
        self._limit = f"max_tokens, which is {max_tokens or 'not set'}, or the context's size"

    def chat(
        self,
        messages: Sequence[Message],
        schema: Mapping[str, Any] | None = None,
        png: bytes | None = None,
    ) -> str:
        """Return the model's next turn.

        `schema` asks for JSON of that form, and `png` goes with the last message.
        """
        image = base64.b64encode(png).decode() if png else None
        reply = self._reply([dict(message) for message in messages], schema, image)
        if len(text := self._answer(*reply)) > max(_LONGEST_ANSWER, 8 * (self._max_tokens or 0)):
            raise ModelError(f"{self.model} ran on for {len(text):,} characters")
        return text

    def _complete(self, prompt: str) -> str:
        return self.chat([{"role": "user", "content": prompt}])

    @abstractmethod
    def _reply(self, messages: list[Message], schema: Any, image: str | None) -> Reply: ...


class OllamaLLMClient(ChatClient):
    """A language model that Ollama serves.

    The server is at `url`, else at OLLAMA_HOST, else on this host. The key, if it needs one, is
    `api_key` or GRAINWIRE_MODEL_KEY. The model is asked not to think, which some ignore. With no
    `max_tokens` it gets 1,024 tokens or, once it has spent those on thinking, 8,192.
    """

    _connect = staticmethod(_ollama)

    def __init__(
        self,
        model: str,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = 120.0,
        temperature: float | None = 0.3,
        max_tokens: int | None = None,
    ) -> None:
        sampling: dict[str, Any] = {"temperature": temperature, "max_tokens": max_tokens}
        super().__init__(model, url, api_key=api_key, timeout=timeout, **sampling)
        self._tokens = max_tokens or _ANSWER_TOKENS

    def _reply(self, messages: list[Message], schema: Any, image: str | None) -> Reply:
        if image:
            messages[-1]["images"] = [image]
        body = {"model": self.model, "messages": messages, "stream": False, "think": False}
        body["options"] = {"num_predict": self._tokens, **self._sampling}
        if schema:
            body["format"] = schema
        answer = self._endpoint.post("/api/chat", body)
        text, reason = _part(answer, "message", "content"), answer.get("done_reason")
        thinks = not text or answer["message"].get("thinking") or "think>" in str(text)
        may_grow = not self._max_tokens and self._tokens < _THINKING_TOKENS
        if reason == "length" and thinks and may_grow:
            self._tokens = _THINKING_TOKENS  # it cannot be told not to
            return self._reply(messages, schema, image)
        return text, reason


class OpenAILLMClient(ChatClient):
    """A language model at any server with OpenAI's protocol.

    `url` usually ends in /v1, and is OpenAI's by default. Gemini's is
    https://generativelanguage.googleapis.com/v1beta/openai. The key is `api_key`, else
    OPENAI_API_KEY or GEMINI_API_KEY for that maker's host alone, else GRAINWIRE_MODEL_KEY.

    `timeout` bounds a whole request, with up to two retries of a busy server. Leave `max_tokens`
    unset for a reasoning model, whose thinking counts towards it.
    """

    _needs_new_name = False  # for the limit: OpenAI's models do, and other servers need the old one

    def _reply(self, messages: list[Message], schema: Any, image: str | None) -> Reply:
        if image:
            messages[-1]["content"] = [
                {"type": "text", "text": messages[-1]["content"]},
                {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}},
            ]
        body = {"model": self.model, "messages": messages, **self._sampling}
        if schema:
            wanted = {"name": "answer", "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        choice = _part(self._post(body), "choices", 0)
        try:  # Gemini leaves out the content, or the message, when thinking has taken every token
            text, reason = (choice.get("message") or {}).get("content"), choice.get("finish_reason")
            if isinstance(text, list):  # Mistral's, with its thinking as a part
                text = "".join(part["text"] for part in text if part["type"] == "text")
        except (AttributeError, LookupError, TypeError):
            raise ModelError("the model's answer has no message that can be read") from None
        return text, reason

    def _post(self, body: dict[str, Any]) -> Any:
        """Behind Azure or a proxy, only a refusal shows that the model is OpenAI's."""
        is_new = self._needs_new_name or self._endpoint.url == OPENAI
        name = "max_completion_tokens" if is_new else "max_tokens"
        limit = {name: self._max_tokens} if self._max_tokens else {}
        try:
            return self._endpoint.post("/chat/completions", body | limit)
        except ModelError as error:
            if "max_tokens" not in limit or not _RENAMED.search(str(error)):
                raise
        self._needs_new_name = True
        return self._post(body)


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
        """Return the server's vector for each text."""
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
    """An embedding model that Ollama serves.

    `url` and the key are as for `OllamaLLMClient`. It is sent a text's first 8,000 characters.
    """

    _connect = staticmethod(_ollama)
    _protocol = "ollama"

    def _rows(self, texts: list[str]) -> Any:
        answer = self._endpoint.post("/api/embed", {"model": self.model, "input": texts})
        return _part(answer, "embeddings")


class OpenAIEmbeddingProvider(_ServedEmbeddings):
    """An embedding model at any server with OpenAI's protocol.

    `url` and the key are as for `OpenAILLMClient`. It is sent a text's first 8,000 characters.
    """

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
