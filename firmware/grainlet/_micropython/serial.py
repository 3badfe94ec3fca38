"""Serial ports on MicroPython."""

import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def native_dtls() -> "Any":
    """The client built on `tls`, where that has DTLS with pre-shared keys."""
    try:
        import tls
    except ImportError:
        return None
    if not hasattr(tls, "PROTOCOL_DTLS_CLIENT"):
        return None
    if not hasattr(tls.SSLContext(tls.PROTOCOL_DTLS_CLIENT), "psk_key"):
        return None
    from .mbedtls import Client

    return Client


def _poller(stream: object, event: int) -> "Any":
    poller = select.poll()
    poller.register(stream, event)  # type: ignore[arg-type]
    return poller


def _ready(poller: "Any") -> bool:
    for _ in poller.ipoll(0):
        return True
    return False


class _Console:
    """USB, shared with the REPL. Its reads block, so each byte is polled for first."""

    def __init__(self) -> None:
        self._byte = bytearray(1)

    def open(self) -> None:
        self._input: Any = sys.stdin.buffer
        self._output: Any = sys.stdout.buffer
        self._readable = _poller(sys.stdin, select.POLLIN)

    def close(self) -> None:
        pass

    def readinto(self, buffer: bytearray) -> int:
        count = 0
        while count < len(buffer) and _ready(self._readable):
            if not self._input.readinto(self._byte):
                raise OSError("the serial port has closed")
            buffer[count] = self._byte[0]
            count += 1
        return count

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        return self._output.write(buffer, start, end - start) or 0


class _Path(_Console):
    """A device file, on the Unix port."""

    def __init__(self, path: str, baud: int) -> None:
        super().__init__()
        self._path = path
        self._baud = baud
        self._input = None

    def open(self) -> None:
        import termios

        self._input = self._output = file = open(self._path, "r+b")
        termios.setraw(file.fileno())
        speed = getattr(termios, "B" + str(self._baud), None)
        if speed is not None:
            modes = termios.tcgetattr(file.fileno())
            modes[4] = modes[5] = speed
            termios.tcsetattr(file.fileno(), termios.TCSANOW, modes)
        self._readable = _poller(file, select.POLLIN)
        self._writable = _poller(file, select.POLLOUT)

    def close(self) -> None:
        file = self._input
        self._input = None
        if file:
            file.close()

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        return super().write(buffer, start, end) if _ready(self._writable) else 0


class _Uart:
    def __init__(self, number: int, config: "dict[str, Any]") -> None:
        import machine

        pins = {name: machine.Pin(config[name]) for name in ("tx", "rx") if name in config}
        # The transmit buffer holds a whole packet, and one is written only when it is empty.
        self._uart = machine.UART(
            number, baudrate=config["baud"], txbuf=1280, rxbuf=512, timeout=0, **pins
        )

    def open(self) -> None:
        pass

    def close(self) -> None:
        pass

    def readinto(self, buffer: bytearray) -> int:
        waiting = self._uart.any()
        return (waiting and self._uart.readinto(buffer, min(waiting, len(buffer)))) or 0

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        return (self._uart.txdone() and self._uart.write(buffer, start, end - start)) or 0


def make(kind: str, place: str, config: "dict[str, Any]") -> object:
    if kind == "uart":
        return _Uart(int(place), config)
    return _Console() if kind == "usb" else _Path(place, config["baud"])
