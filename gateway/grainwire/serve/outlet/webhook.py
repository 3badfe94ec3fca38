"""Posting reports to one URL, in order, from a thread of its own."""

import json
import logging
import queue
import threading
import urllib.error
import urllib.request
from base64 import b64encode
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote, urlsplit

_TIMEOUT_S = 10
_WAITS_S = (1, 2, 5, 15, 60, 120, 300, 600)
_MAX_WAITING = 1000
_log = logging.getLogger(__name__)


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and the report would be lost unseen."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Webhook:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        login, _, self._host = parts.netloc.rpartition("@")  # the rest is often a secret
        self._url = parts._replace(netloc=self._host).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "grainwire"}
        if login:
            self._headers["Authorization"] = f"Basic {b64encode(unquote(login).encode()).decode()}"
        self._waiting: queue.Queue[bytes | None] = queue.Queue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, report: dict[str, Any]) -> None:
        if self._waiting.qsize() < _MAX_WAITING:
            self._waiting.put(json.dumps(report).encode())
        else:
            _log.error("the webhook at %s is %d reports behind", self._host, _MAX_WAITING)

    def stop(self) -> None:
        self._stopping.set()
        self._waiting.put(None)
        self._thread.join(1)

    def _run(self) -> None:
        for body in iter(self._waiting.get, None):
            for wait in (*_WAITS_S, None):
                trouble, may_pass = self._post(body)
                if trouble is None:
                    break
                if wait is None or not may_pass:
                    _log.error("the webhook at %s did not take a report: %s", self._host, trouble)
                    break
                _log.warning("the webhook at %s: %s; trying again", self._host, trouble)
                if self._stopping.wait(wait):
                    return

    def _post(self, body: bytes) -> tuple[str | None, bool]:
        """What went wrong, and whether waiting may cure it."""
        request = urllib.request.Request(self._url, body, self._headers)
        try:
            urllib.request.build_opener(_NoRedirect).open(request, timeout=_TIMEOUT_S).close()
        except urllib.error.HTTPError as error:
            error.close()
            return f"status {error.code}", error.code >= 500 or error.code in (408, 429)
        except (OSError, HTTPException, ValueError) as error:
            return str(getattr(error, "reason", error)), True
        return None, False
