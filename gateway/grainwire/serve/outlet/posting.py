"""One POST to a URL that the operator gave. All of it but the host may be a secret."""

import urllib.error
import urllib.request
from base64 import b64encode
from collections.abc import Mapping
from http.client import HTTPException
from urllib.parse import unquote, urlsplit

from ...links.tls import opener

_TIMEOUT_S = 10
_MAX_ANSWER = 1000  # bytes, which is enough for a server's reason


def is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        plain = text.isascii() and text.isprintable() and " " not in text
        return plain and url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def basic_login(login: str) -> str:
    return f"Basic {b64encode(login.encode()).decode()}"


class Target:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        login, _, self.host = parts.netloc.rpartition("@")
        self._url = parts._replace(netloc=self.host).geturl()
        own = {"Authorization": basic_login(unquote(login))} if login else {}
        self._headers = {"User-Agent": "grainwire", **own, **headers}

    def post(self, body: bytes) -> tuple[int | None, str]:
        """The status and the start of the answer; or None, and why there was no answer."""
        request = urllib.request.Request(self._url, body, self._headers)
        try:
            try:
                answer = opener().open(request, timeout=_TIMEOUT_S)
            except urllib.error.HTTPError as refusal:
                with refusal:
                    return refusal.code, refusal.read(_MAX_ANSWER).decode(errors="replace").strip()
            with answer:
                return answer.status, ""
        except (OSError, HTTPException, ValueError) as error:
            return None, str(getattr(error, "reason", error))
