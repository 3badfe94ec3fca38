"""Hosts, ports and broker URLs, as people type them."""

from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ..oms.errors import GrainwireError, brief


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class BrokerUrl(NamedTuple):
    endpoint: Endpoint
    secure: bool
    user: str | None = None

    def __str__(self) -> str:
        return f"{'mqtts' if self.secure else 'mqtt'}://{self.endpoint}"


def parse_endpoint(text: str) -> Endpoint:
    host, _, port = text.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 65536):
        raise GrainwireError(f"{brief(text)} is not HOST:PORT")
    return Endpoint(host.strip("[]"), int(port))


def parse_broker(text: str) -> BrokerUrl:
    # The text is never quoted back, since it may hold a password.
    form = "a broker is mqtt://HOST:PORT or mqtts://HOST:PORT, with a port up to 65535"
    try:
        url = urlsplit(text.strip())
        port = url.port
        (url.hostname or "").encode("idna")
    except ValueError:
        raise GrainwireError(form) from None
    if url.password is not None:
        raise GrainwireError(
            "other users can read a password in a command line:"
            " put it in GRAINWIRE_BROKER_PASSWORD, or use --broker-password-file"
        )
    if url.scheme not in ("mqtt", "mqtts") or not url.hostname or url.path.strip("/") or port == 0:
        raise GrainwireError(form)
    secure = url.scheme == "mqtts"
    endpoint = Endpoint(url.hostname, port or (8883 if secure else 1883))
    return BrokerUrl(endpoint, secure, unquote(url.username) if url.username else None)
