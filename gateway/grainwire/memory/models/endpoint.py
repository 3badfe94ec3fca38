"""One JSON request to a model's server, with a deadline and a bound on the answer."""

import http.client
import json
import math
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import Future, wait
from typing import Any
from urllib.parse import urlsplit

from ...oms.errors import brief
from .language import ModelError

MOST_BYTES = 16 << 20  # of an answer
_BUSY = (429, 502, 503)
_ATTEMPTS = 3
_THIS_HOST = ("localhost", "127.0.0.1", "::1")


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
