"""The serial link: DTLS records, inside packets, on a port. There is no clear-text mode."""

from binascii import hexlify

from ._packets import Packets
from ._runtime import IDLE, WORKED, load, own
from ._sha256 import derive

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Link:
    connect_ms = 6000
    max_pause_ms = 2000

    def __init__(self, config: "dict[str, Any]", nonce: bytes) -> None:
        kind, _, place = config["link"].partition(":")
        if kind != "usb" and not (kind in ("uart", "serial") and place):
            raise ValueError("link must be mqtt://..., mqtts://..., usb, uart:N or serial:PATH")
        self._port = load(own("serial")).make_port(kind, place, config)
        self._packets = Packets(self._port)
        self.worked = IDLE
        self.use_key(config, nonce)

    def use_key(self, config: "dict[str, Any]", nonce: bytes) -> None:
        identity = hexlify(config["device"]) + b"-" + str(config["key_number"]).encode()
        secret = derive(config["key"], b"grainlet dtls")
        client = load(own("mbedtls") if load(own("serial")).has_dtls() else "_dtls").Client
        self._dtls = client(self._packets, identity, secret, nonce)

    def open(self) -> None:
        self._port.open()
        self._packets.reset()
        self._dtls.open()

    def close(self) -> None:
        self._dtls.close()
        self._port.close()

    def ready(self) -> bool:
        established: bool = self._dtls.established
        return established and self._packets.drained()

    def send(self, frame: bytearray, length: int) -> None:
        self._dtls.send(frame, length)

    def receive(self) -> bytes | None:
        if self._packets.drain():
            self.worked = WORKED
            return None
        datagram = self._packets.receive()
        self.worked = IDLE
        if not datagram and self._dtls.established:
            return datagram  # an empty one is the gateway's word for "no session", or anyone's
        ack: bytes | None = self._dtls.receive(datagram)
        self.worked = self._dtls.worked or (WORKED if datagram else IDLE)
        return ack

    def lost(self) -> None:
        self._port.lost()

    def trouble(self) -> None:
        return None
