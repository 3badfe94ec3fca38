"""The serial link: DTLS records, inside packets, on a port. There is no clear-text mode."""

from binascii import hexlify

from ._packets import Packets
from ._runtime import load, port
from ._sha256 import derive

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._boot import Boot


class Link:
    connect_ms = 6000
    max_pause_ms = 2000

    def __init__(self, config: "dict[str, Any]", boot: "Boot") -> None:
        kind, _, place = config["link"].partition(":")
        if kind != "usb" and not (kind in ("uart", "serial") and place):
            raise ValueError("link must be mqtt://..., mqtts://..., usb, uart:N or serial:PATH")
        runtime = port("serial")
        self._port = runtime.make(kind, place, config)
        self._packets = Packets(self._port)
        identity = hexlify(config["device"]) + b"-" + str(config["key_number"]).encode()
        secret = derive(config["key"], b"grainlet dtls")
        client = runtime.native_dtls() or load("_dtls").Client
        self._dtls = client(self._packets, identity, secret, boot.random)

    def open(self) -> None:
        self._port.open()
        self._packets.reset()
        self._dtls.open()

    def close(self) -> None:
        self._dtls.close()
        self._port.close()

    def ready(self) -> bool:
        established: bool = self._dtls.established
        return established and self._packets.drain()

    def send(self, frame: bytearray, length: int) -> None:
        self._dtls.send(frame, length)

    def receive(self) -> bytes | None:
        self._packets.drain()
        datagram = self._packets.receive()
        if datagram == b"":
            if self._dtls.established:
                raise OSError("the gateway has restarted")
            datagram = None
        ack: bytes | None = self._dtls.receive(datagram)
        return ack
