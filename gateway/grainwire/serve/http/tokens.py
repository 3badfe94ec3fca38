"""The token that writes need, and every request from beyond loopback."""

import hmac
import os
import re
import secrets
from pathlib import Path

from ...oms.errors import GrainwireError
from ...store.keys import Keys
from ...store.sqlite.folder import locate

VARIABLE = "GRAINWIRE_HTTP_TOKEN"
_NAME = "http"


def given_token() -> str | None:
    token = os.environ.get(VARIABLE, "").strip()
    if token and not re.fullmatch(r"[!-~]{16,512}", token):
        raise GrainwireError(f"{VARIABLE} must be 16 to 512 ASCII characters, with no space")
    return token or None


def token_of(data: Path | None, *, renew: bool = False) -> str | None:
    """The environment's, else the data folder's. A hub has no folder to keep one in."""
    if (given := given_token()) or data is None:
        return given
    keys = Keys(locate(data)[1])
    if renew:
        (keys.folder / f"{_NAME}.json").unlink(missing_ok=True)
    return keys.once(_NAME, secrets.token_hex(24))


def accepts(data: Path | None, offered: str) -> bool:
    token = token_of(data)
    return token is not None and hmac.compare_digest(offered.encode(), token.encode())
