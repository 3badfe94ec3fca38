"""Serial ports on CircuitPython."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_UART_BURST = 160  # its writes block: this is a heartbeat, and at most 14 ms at 115200 baud
_USB_WRITE_S = 0.01  # a host that reads takes a whole packet in less


def has_dtls() -> bool:
    return False


class _Port:
    def __init__(self, stream: "Any", burst: int) -> None:
        self._stream = stream
        self._burst = burst

    def open(self) -> None:
        pass

    close = lost = open

    def readinto(self, buffer: memoryview, at: int) -> int:
        return (self._stream.in_waiting and self._stream.readinto(buffer[at:])) or 0

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        return self._stream.write(memoryview(buffer)[start : min(end, start + self._burst)]) or 0


class _Usb(_Port):
    def write(self, buffer: bytearray, start: int, end: int) -> int:
        stream = self._stream
        # With nobody reading, do not wait at every poll for room that will not come.
        stream.write_timeout = _USB_WRITE_S if stream.connected and not stream.out_waiting else 0
        return super().write(buffer, start, end)


def make_port(kind: str, _place: str, config: "dict[str, Any]") -> _Port:
    if kind == "uart":
        import board
        import busio

        names = (config.get("tx", "TX"), config.get("rx", "RX"))
        for name in names:
            if not hasattr(board, str(name)):
                raise ValueError("this board has no pin %s: set tx and rx, such as GP0" % name)
        tx, rx = (getattr(board, name) for name in names)
        uart = busio.UART(tx, rx, baudrate=config["baud"], timeout=0, receiver_buffer_size=512)
        return _Port(uart, _UART_BURST)
    if kind != "usb":
        raise ValueError("CircuitPython's serial links are usb and uart:N")
    try:
        import usb_cdc
    except ImportError:
        raise ValueError("this board has no usb_cdc: use Wi-Fi or a UART")
    stream = usb_cdc.data or usb_cdc.console  # the second port is there if boot.py asks for it
    if stream is None:
        raise ValueError("boot.py has turned off both of usb_cdc's ports")
    stream.timeout = 0
    return _Usb(stream, 2048)
