"""Who may ask: the checks of host, origin and token, and the headers of every answer.

A foreign `Origin` or `Sec-Fetch-Site` is refused, and on loopback so is a `Host` that is not local.
No answer sets a cookie or a CORS header, or can be framed.
"""

import re
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .listening import is_loopback
from .operation import Refusal

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
]
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::\d+)?")
_PROXIED = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_MAX_QUERY = 4096
NEEDS_TOKEN = "send the token from `grainwire token` as `Authorization: Bearer TOKEN`"


class Gate:
    """Leaves `authorised` in the request's state, for the operations that write.

    `data` is what `grainwire token` needs after `--data`. Only a user of this host is told it.
    """

    def __init__(
        self, app: ASGIApp, near: bool, accepts: Callable[[str], bool], data: str | None = None
    ) -> None:
        self._app = app
        self._near = near
        self._accepts = accepts
        self._data = data

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        app = self._app
        try:
            scope.setdefault("state", {})["authorised"] = self._admit(scope)
        except Refusal as refusal:
            app = refusal.response()
        await app(scope, receive, guarded)

    def _admit(self, scope: Scope) -> bool:
        headers, path = Headers(scope=scope), scope["path"]
        host = headers.get("host", "").lower()
        is_direct = not any(name in headers for name in _PROXIED)
        near = self._near and is_direct
        # Another site can point a name of its own at 127.0.0.1, but cannot change the Host.
        names_loopback = (parts := _HOST.fullmatch(host)) and is_loopback(parts[1] or parts[2])
        if near and not names_loopback:
            raise Refusal(403, "on loopback the Host must be localhost or a loopback address")
        is_link = path == "/" and headers.get("sec-fetch-dest") == "document"
        if _is_foreign(headers, host) and not is_link:
            raise Refusal(403, "other sites' pages may not call this API")
        if len(scope["query_string"]) > _MAX_QUERY:
            raise Refusal(400, f"a query has at most {_MAX_QUERY} bytes")
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if not self._accepts(offered.strip()):
                raise Refusal(401, f"that token is wrong: {NEEDS_TOKEN}")
            return True
        if not (near or path == "/" or path.startswith("/page/")):  # these hold no data
            is_here = is_direct and names_loopback and is_loopback((scope["client"] or [""])[0])
            more = {"data": self._data} if is_here else {}
            raise Refusal(401, f"beyond loopback, {NEEDS_TOKEN}", None, **more)
        return False


def _is_foreign(headers: Headers, host: str) -> bool:
    """Browsers set these two headers themselves, and a page cannot."""
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if site not in (None, "same-origin", "none"):
        return True
    own = (host, headers.get("x-forwarded-host", host).lower())
    return origin is not None and origin.lower().partition("://")[2] not in own
