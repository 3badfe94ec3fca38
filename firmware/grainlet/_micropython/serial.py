"""Serial ports on MicroPython. Each kind has a module, so that a board loads only its own."""

from .._runtime import load, own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def has_dtls() -> bool:
    """Whether `tls` has DTLS with pre-shared keys."""
    try:
        import tls

        return hasattr(tls.SSLContext(tls.PROTOCOL_DTLS_CLIENT), "psk_key")
    except (ImportError, AttributeError):
        return False


def make_port(kind: str, place: str, config: "dict[str, Any]") -> object:
    return load(own("tty" if kind == "serial" else kind)).Port(place, config)
