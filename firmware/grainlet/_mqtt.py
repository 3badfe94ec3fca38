"""A non-blocking MQTT 3.1.1 client: one topic up, one down, QoS 0, a clean session."""

from binascii import hexlify
from struct import pack, pack_into

from ._frames import MAX_FRAME
from ._runtime import IDLE, const, load, own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_KEEP_ALIVE_S = const(900)  # frames are the sign of life; this only lets the broker tidy up
_MAX_PACKET = const(272)  # an order, and the longest topic: longer ones are skipped
_MAX_MQTT_READS = const(8)
_SEGMENT = const(100)  # what the network stack holds for a write, besides its bytes
_PING = b"\xc0\x00"
_PONG = const(0xD0)


def _text(data: bytes) -> bytes:
    return pack(">H", len(data)) + data


def _packet(kind: int, body: bytes) -> bytes:
    length = len(body)
    return bytes((kind, length) if length < 128 else (kind, length & 127 | 128, length >> 7)) + body


class Link:
    max_pause_ms = 10000
    worked = IDLE

    def __init__(self, config: "dict[str, Any]", _nonce: bytes) -> None:
        scheme, _, place = config["link"].rstrip("/").partition("://")
        host, _, number = place.partition(":")
        if scheme not in ("mqtt", "mqtts") or not host or not (number or "0").isdigit():
            raise ValueError("link must be mqtt://HOST:PORT or mqtts://HOST:PORT")
        secure = scheme == "mqtts"
        if secure and not (config.get("pin") or config.get("ca")):
            raise ValueError("an mqtts link needs a pin or a ca in the configuration")
        number = int(number or (8883 if secure else 1883))
        self._stream = load(own("net")).Stream(config, host, number, secure)
        self.connect_ms = 20000 if config.get("wifi") or secure else 6000

        topic = b"grainwire/" + config["name"].encode()
        self._topic = _text(topic + b"/up")
        self._layout = "%ds%ds" % (len(self._topic), MAX_FRAME)
        login = [_text(config[name].encode()) for name in ("user", "password") if name in config]
        connect = _text(b"MQTT") + pack(">BBH", 4, (2, 0x82, 0xC2)[len(login)], _KEEP_ALIVE_S)
        connect += _text(b"glet-" + hexlify(config["device"])) + b"".join(login)
        subscribe = b"\x00\x01" + _text(topic + b"/down") + b"\x00"
        self._greeting = _packet(0x10, connect) + _packet(0x82, subscribe)
        self._out = bytearray(max(5 + len(self._topic) + MAX_FRAME, len(self._greeting)))
        self._in = bytearray(_MAX_PACKET)
        self._chunk = bytearray(128)
        self._reset()

    def _reset(self) -> None:
        self._subscribed = False
        self._sent = self._queued = self._taken = self._read = 0
        # Where the stream has a window: the bytes that it may still hold, and how many of them
        # the answer to the ping on its way will clear.
        self._unconfirmed = self._pinged = 0
        # The packet being read: its first byte, its length, and the bytes still to come.
        self._kind = self._length = self._shift = 0
        self._left = -1

    def open(self) -> None:
        self._reset()
        self._queued = len(self._greeting)
        self._out[: self._queued] = self._greeting
        self._stream.open()

    def close(self) -> None:
        self._subscribed = False
        self._stream.close()

    def ready(self) -> bool:
        full = 0 < self._stream.window < self._unconfirmed + MAX_FRAME
        return self._subscribed and self._sent == self._queued and not full

    def lost(self) -> None:
        pass

    def trouble(self) -> str | None:
        found: str | None = self._stream.wifi and self._stream.wifi.trouble()
        return found

    def send(self, frame: bytearray, length: int) -> None:
        out = self._out
        at = 3 + len(self._topic)
        remaining = at - 3 + length
        if remaining < 128:
            self._sent = 1
            pack_into(">BB", out, 1, 0x30, remaining)
        else:
            self._sent = 0
            pack_into(">BBB", out, 0, 0x30, remaining & 127 | 128, remaining >> 7)
        pack_into(self._layout, out, 3, self._topic, frame)  # all of it: a slice would allocate
        self._queued = at + length
        if self._stream.window:
            self._unconfirmed += self._queued + _SEGMENT
            self._ping_if_due()
        self._write()

    def _ping_if_due(self) -> None:
        """The answer to a ping shows that the broker has all that went before it."""
        if not self._pinged and 2 * self._unconfirmed > self._stream.window:
            if self._sent == self._queued:
                self._sent = self._queued = 0
            self._out[self._queued : self._queued + 2] = _PING
            self._queued += 2
            self._pinged = self._unconfirmed

    def receive(self) -> bytes | None:
        if not self._stream.connected():
            return None
        self._write()
        for _ in range(_MAX_MQTT_READS):
            if self._taken == self._read:
                self._taken = 0
                self._read = self._stream.readinto(self._chunk)
                if not self._read:
                    break
            if self._parse():
                payload = self._handle()
                if payload is not None:
                    return payload
        return None

    def _write(self) -> None:
        if self._sent < self._queued:
            self._sent += self._stream.write(self._out, self._sent, self._queued)

    def _parse(self) -> bool:
        """Take bytes from the chunk. True when they complete a packet that fits."""
        while self._left < 0 and self._taken < self._read:
            byte = self._chunk[self._taken]
            self._taken += 1
            if not self._kind:
                if not byte >> 4:
                    raise OSError("the broker does not speak MQTT")
                self._kind = byte
                self._length = self._shift = 0
                continue
            self._length |= (byte & 127) << self._shift
            self._shift += 7
            if byte < 128:
                self._left = self._length
            elif self._shift > 21:
                raise OSError("the broker does not speak MQTT")
        if self._left < 0:
            return False
        count = min(self._left, self._read - self._taken)
        if self._length <= _MAX_PACKET:
            at = self._length - self._left
            self._in[at : at + count] = memoryview(self._chunk)[self._taken : self._taken + count]
        self._taken += count
        self._left -= count
        return not self._left

    def _handle(self) -> bytes | None:
        kind = self._kind
        length = self._length
        body = self._in
        self._kind = 0
        self._left = -1
        if kind == _PONG:
            self._unconfirmed -= self._pinged
            self._pinged = 0
            self._ping_if_due()
        if not 2 <= length <= _MAX_PACKET:
            return None
        if kind == 0x20 and body[1]:
            reason = "the login" if body[1] in (4, 5) else "the connection"
            raise OSError("the broker refused " + reason)
        if kind == 0x90 and length == 3:
            if body[2] > 2:
                raise OSError("the broker refused the subscription")
            self._subscribed = True
        if kind & 0xF6 == 0x30:
            return bytes(memoryview(body)[2 + (body[0] << 8 | body[1]) : length]) or None
        return None
