"""Serial ports on CircuitPython."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def native_dtls() -> None:
    return None


class _Port:
    def __init__(self, stream: "Any", burst: int) -> None:
        self._stream = stream
        self._burst = burst

    def open(self) -> None:
        pass

    def close(self) -> None:
        pass

    def readinto(self, buffer: bytearray) -> int:
        return (self._stream.in_waiting and self._stream.readinto(buffer)) or 0

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        return self._stream.write(memoryview(buffer)[start : min(end, start + self._burst)]) or 0


def make(kind: str, _place: str, config: "dict[str, Any]") -> _Port:
    if kind == "uart":
        import board
        import busio

        tx = getattr(board, config.get("tx", "TX"))
        rx = getattr(board, config.get("rx", "RX"))
        uart = busio.UART(tx, rx, baudrate=config["baud"], timeout=0, receiver_buffer_size=512)
        return _Port(uart, 128)  # its writes block: 128 bytes are 11 ms at 115200 baud
    if kind != "usb":
        raise ValueError("CircuitPython's serial links are usb and uart:N")
    try:
        import usb_cdc
    except ImportError:
        raise ValueError("this board has no usb_cdc: use Wi-Fi or a UART")
    if usb_cdc.data is None:
        raise ValueError("put usb_cdc.enable(data=True) in boot.py, and reset the board")
    usb_cdc.data.timeout = 0
    usb_cdc.data.write_timeout = 0
    return _Port(usb_cdc.data, 2048)
