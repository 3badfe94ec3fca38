"""The bytes of orders and replies, as `docs/reference/protocol.md` lays them out."""

import hmac
import struct
from enum import IntEnum
from typing import NamedTuple

from ..ingest.frames import FrameError
from ..store.keys import DeviceKey

PART_SIZE = 128  # of a request, in one order
MAX_REQUEST = 4096
NO_TURN = bytes(8)
_MAX_PAGE = 896
_GOES_ON = 0x80
_ORDER = struct.Struct(">BB8s8sIBB")
_REPLY = struct.Struct(">8s8sIB")


class Kind(IntEnum):
    PART = 0
    MORE = 1
    DESCRIBE = 2
    CALL = 3
    SET = 4
    LOG = 5
    RELINK = 6
    SURVEY = 7
    BEGIN = 8
    PIECE = 9
    SWITCH = 10
    FORGET = 11
    LIMIT = 12


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    REFUSED = 2
    LATE = 3
    OUT_OF_TURN = 4


class Envelope(NamedTuple):
    """An order, before it is sealed."""

    ticket: bytes  # random, and never used for another order
    turn: bytes
    number: int
    kind: Kind
    part: int
    data: bytes


class Reply(NamedTuple):
    ticket: bytes
    turn: bytes
    number: int  # of the last order that the board obeyed
    status: Status
    goes_on: bool
    data: bytes


def seal(order: Envelope, key: DeviceKey) -> bytes:
    sealed = _ORDER.pack(1, 0x82, *order[:-1]) + _crypt(key, b"down" + order.ticket, order.data)
    return sealed + hmac.digest(key.ack, sealed, "sha256")


def open_reply(body: bytes, key: DeviceKey) -> Reply:
    """From the body of a frame that has proved authentic."""
    if not _REPLY.size <= len(body) <= _REPLY.size + _MAX_PAGE:
        raise FrameError("malformed reply")
    ticket, turn, number, flagged = _REPLY.unpack_from(body)
    if flagged & ~_GOES_ON > max(Status):
        raise FrameError("malformed reply")
    data = _crypt(key, b"up" + ticket, body[_REPLY.size :])
    return Reply(ticket, turn, number, Status(flagged & ~_GOES_ON), bool(flagged & _GOES_ON), data)


def _crypt(key: DeviceKey, nonce: bytes, data: bytes) -> bytes:
    """HMAC-SHA256 in counter mode, since not every board has AES."""
    blocks = range(len(data) // 32 + 1)
    stream = b"".join(hmac.digest(key.orders, nonce + bytes([at]), "sha256") for at in blocks)
    return bytes(one ^ other for one, other in zip(data, stream, strict=False))
