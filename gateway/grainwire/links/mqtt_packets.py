"""The few packets of MQTT 3.1.1 that the embedded broker reads and writes by itself.

Whatever is not MQTT raises ValueError.
"""

import asyncio
import struct
from typing import NamedTuple

MAX_PACKET = 1 << 17
MAX_CONNECT = 1 << 14  # anyone can send one
CONNECT, PUBLISH, PUBREL, SUBSCRIBE, UNSUBSCRIBE, PINGREQ = 1, 3, 6, 8, 10, 12
ACCEPTED, NOT_AUTHORISED = 0, 5
_OTHER_VERSION, _OTHER_VERSION_IN_5, _REASON_TEXT = 1, 0x84, 0x1F
_PROTOCOL = b"\x00\x04MQTT\x04"
_CLEAN, _WILL, _PASSWORD, _USER = 0x02, 0x04, 0x40, 0x80


class OtherVersionError(ValueError):
    def __init__(self, level: int) -> None:
        self.refusal = connack(_OTHER_VERSION)
        if level >= 5:  # such a client reads only a refusal in its own version
            reason = bytes([_REASON_TEXT]) + field("this broker speaks MQTT 3.1.1")
            self.refusal = packet(0x20, bytes([0, _OTHER_VERSION_IN_5, len(reason)]) + reason)


class Login(NamedTuple):
    client_id: str
    user: str
    password: str
    keep_alive_s: int


async def read_packet(stream: asyncio.StreamReader, only: int | None = None) -> tuple[int, bytes]:
    """Its first byte and its body."""
    first, byte = await stream.readexactly(2)
    if only not in (None, first >> 4):
        raise ValueError("another packet was due")
    length, shift = byte & 127, 7
    while byte > 127 and shift < 28:
        (byte,) = await stream.readexactly(1)
        length |= (byte & 127) << shift
        shift += 7
    if byte > 127 or length > (MAX_CONNECT if only == CONNECT else MAX_PACKET):
        raise ValueError("a packet is too large")
    return first, await stream.readexactly(length)


def split_field(body: bytes) -> tuple[bytes, bytes]:
    """A field that starts with its length, and what follows it."""
    end = 2 + int.from_bytes(body[:2], "big")
    if end > len(body):
        raise ValueError("a packet is cut short")
    return body[2:end], body[end:]


def parse_connect(body: bytes) -> Login:
    """Any will is left out, and every session is a clean one."""
    name, rest = split_field(body)
    if name not in (b"MQTT", b"MQIsdp") or len(rest) < 4:
        raise ValueError("not MQTT")
    if not body.startswith(_PROTOCOL):
        raise OtherVersionError(rest[0])
    flags, keep_alive_s = struct.unpack_from(">BH", rest, 1)
    if flags & 1:
        raise ValueError("a reserved flag is set")
    rest, fields = rest[4:], []
    for present in (True, flags & _WILL, flags & _WILL, flags & _USER, flags & _PASSWORD):
        field, rest = split_field(rest) if present else (b"", rest)
        fields.append(field.decode(errors="replace"))
    client_id, _, _, user, password = fields
    return Login(client_id, user, password, keep_alive_s)


def packet(first: int, body: bytes = b"") -> bytes:
    head, length = bytearray([first]), len(body)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes(head) + bytes([length]) + body


def field(text: str) -> bytes:
    data = text.encode()
    return len(data).to_bytes(2, "big") + data


def connect(login: Login) -> bytes:
    """Without the password, which has been checked."""
    head = _PROTOCOL + struct.pack(">BH", _USER | _CLEAN, login.keep_alive_s)
    return packet(CONNECT << 4, head + field(login.client_id) + field(login.user))


def connack(code: int) -> bytes:
    return packet(0x20, bytes([0, code]))
