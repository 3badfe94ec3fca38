"""The bytes of frames and acks, as `docs/reference/protocol.md` lays them out."""

import hmac
import struct
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import accumulate
from typing import Any, NamedTuple

import msgpack

MAX_FRAME = 4096
READINGS, SHAPE, REPLY, ANSWER = 1, 2, 3, 4
WHOLE_GRAIN = 127
MAX_WANTED = 4
_ACK = 0x81
_FLAGS = _URGENT, _HAS_LOG, _TRYING_LINK, _TAKES_PROMPTS, _LIVE = 1, 2, 4, 8, 16  # a frame's
_RESEND, _HAS_ORDERS, _PROMPT, _SEND_NOW = 1, 2, 4, 8  # an ack's
_SAID = [(bool(n & _URGENT), [bool(n & flag) for flag in _FLAGS[1:]]) for n in range(256)]
_TAG = 32
_PADS = (0x36, 0x5C)  # RFC 2104
_HEAD = struct.Struct(">BBB8s8sQ17sB")
_RUN = struct.Struct(">Q8sQHQ17sB")
_SHAPE_ENTRY = struct.Struct(">8sB")
_SYNC = struct.Struct(">BQq")
_HEALTH = struct.Struct(">IIIIHHBB3s")
_ACK_HEAD = struct.Struct(">BBB8s8sQ17s8sQ")
_ANSWER = struct.Struct(">8sQB")
_ARRAY = struct.Struct(">BI")
_ITEM_TYPES = frozenset((int, bytes))
_MAX_UPTIME = 2**41  # 69 years, so that an uptime alone always makes a valid `created_at`
_FEW_READINGS = 32
_MAX_SEQUENCE = 2**48

_RESET_CAUSES = ("unknown", "power on", "reset", "watchdog", "deep sleep", "software", "brownout")
_SHA256 = ("unknown", "hashlib", "hashlib-hardware", "viper", "bytecode", "rp2350")

_Table = dict[int, tuple[bytes | None, int]]  # by number: a shape's id, and how many values it has


class FrameError(ValueError):
    """The sender's fault. The message is short and from a fixed set, so that it can be counted."""


class Sync(NamedTuple):
    """At this uptime, the time was the uptime plus the offset."""

    uptime_ms: int
    offset_ms: int
    sure: bool

    def to_bytes(self) -> bytes:
        return _SYNC.pack(1 if self.sure else 2, self.uptime_ms, self.offset_ms)


@lru_cache(maxsize=1024)  # a board sends the same one for a minute
def parse_sync(data: bytes | None) -> Sync | None:
    if not data or not data[0]:
        return None
    quality, uptime, offset = _SYNC.unpack(data)
    if uptime >= _MAX_UPTIME or abs(offset) >= 2**44:
        raise FrameError("malformed frame")
    return Sync(uptime, offset, quality == 1)


class ShapeReadings(NamedTuple):
    """A run's readings of one shape. A whole grain has no shape id, and is its one value."""

    shape_id: bytes | None
    places: list[int]  # in the run
    columns: list[Sequence[int | bytes]]


class Run(NamedTuple):
    oldest: int
    boot: bytes
    first: int
    sync: Sync | None
    uptimes: list[int]
    shape_ids: dict[int, bytes | None]  # of the numbers that its readings use
    # If each reading is one whole number, its shape's number and that value. Else they are sorted.
    readings: tuple[list[int], list[int]] | list[ShapeReadings]

    @property
    def end(self) -> int:
        return self.first + len(self.uptimes)

    @property
    def entries(self) -> list[ShapeReadings]:
        if isinstance(self.readings, list):
            return self.readings
        numbers, values = self.readings
        return [
            ShapeReadings(self.shape_ids[number], places, [[values[at] for at in places]])
            for number, places in _places(numbers).items()
        ]


class Frame(NamedTuple):
    kind: int
    urgent: bool
    device: bytes
    boot: bytes
    uptime_ms: int
    sync: Sync | None
    health: bytes
    body: bytes
    has_log: bool = False
    is_trying_link: bool = False  # it may yet go back to its old link and key
    takes_prompts: bool = False
    is_live: bool = False  # one of many small ones, which should not hasten the commit

    def without_body(self, health: bytes) -> "Frame":
        return Frame._make((*self[:6], health, b"", *self[8:]))


class PromptAnswer(NamedTuple):
    token: bytes
    taken: int  # how many readings the boot had taken by then
    unread_ms: int  # for how long the prompt may have waited for a poll; 255 stands for longer


def claimed_device(data: bytes) -> bytes:
    """Whose frame this says it is. Nothing else is read before the tag has been checked."""
    if len(data) > MAX_FRAME:
        raise FrameError("oversized frame")
    if len(data) < _HEAD.size + _TAG:
        raise FrameError("not a frame")
    if data[0] != 1:
        raise FrameError("not a frame, or one of a newer version")
    return data[3:11]


@lru_cache(maxsize=1024)
def _keyed(key: bytes) -> tuple[Any, ...]:
    return tuple(sha256(bytes(byte ^ pad for byte in key.ljust(64, b"\0"))) for pad in _PADS)


def tag_of(data: bytes, key: bytes) -> bytes:
    """HMAC-SHA-256 with a key of up to 64 bytes. `hmac` hashes the key anew each time."""
    inner, outer = _keyed(key)
    (inner := inner.copy()).update(data)
    (outer := outer.copy()).update(inner.digest())
    tag: bytes = outer.digest()
    return tag


def is_authentic(data: bytes, key: bytes) -> bool:
    return hmac.compare_digest(tag_of(data[:-_TAG], key), data[-_TAG:])


def parse_frame(data: bytes) -> Frame:
    _, kind, flags, device, boot, uptime, sync, health_size = _HEAD.unpack_from(data)
    start = _HEAD.size + health_size
    if start > len(data) - _TAG or uptime >= _MAX_UPTIME:
        raise FrameError("malformed frame")
    if kind not in (READINGS, SHAPE, REPLY, ANSWER):
        raise FrameError("frame of an unknown type")
    health, body = data[_HEAD.size : start], data[start:-_TAG]
    urgent, says = _SAID[flags]
    return Frame._make((kind, urgent, device, boot, uptime, parse_sync(sync), health, body, *says))


def parse_answer(body: bytes) -> PromptAnswer:
    if len(body) < _ANSWER.size:
        raise FrameError("malformed frame")
    return PromptAnswer(*_ANSWER.unpack_from(body))


def declared_state(health: bytes) -> int | None:
    """A checksum of what the board declares: 0 for nothing, None if it takes no orders."""
    state = health[_HEALTH.size : _HEALTH.size + 4]
    return int.from_bytes(state, "big") if len(state) == 4 else None


def parse_health(data: bytes | None) -> dict[str, Any]:
    if not data or len(data) < _HEALTH.size:
        return {}
    *counts, cause, engine, version = _HEALTH.unpack_from(data)
    names = ("free_heap", "backlog", "faults", "refused", "reconnects", "spool_errors")
    return dict(zip(names, counts, strict=True)) | {
        "reset_cause": _RESET_CAUSES[cause if cause < len(_RESET_CAUSES) else 0],
        "sha256": _SHA256[engine if engine < len(_SHA256) else 0],
        "version": ".".join(map(str, version)),
    }


def readings_sent(frame: Frame) -> int | None:
    """How many of the board's backlog it has sent, up to the end of this run, if there is one."""
    if frame.kind != READINGS or len(frame.body) < _RUN.size:
        return None
    oldest, _, first, count, *_ = _RUN.unpack_from(frame.body)
    return int(max(0, first + count - oldest))


def with_backlog_less(health: bytes, count: int) -> bytes:
    left = max(0, int.from_bytes(health[4:8], "big") - count)
    return health[:4] + left.to_bytes(4, "big") + health[8:] if len(health) >= 8 else health


def about_as_healthy(earlier: bytes, later: bytes) -> bool:
    """Whether they differ only in the free heap, and by a few readings in the backlog."""
    if len(later) < _HEALTH.size:
        return earlier == later
    change = int.from_bytes(later[4:8], "big") - int.from_bytes(earlier[4:8], "big")
    return earlier[8:] == later[8:] and abs(change) <= _FEW_READINGS


def parse_run(body: bytes) -> Run:
    if len(body) < _RUN.size:
        raise FrameError("malformed frame")
    oldest, boot, first, count, uptime, sync, shapes = _RUN.unpack_from(body)
    table_at = len(body) - shapes * _SHAPE_ENTRY.size
    if table_at < _RUN.size or shapes > WHOLE_GRAIN or not oldest <= first < _MAX_SEQUENCE:
        raise FrameError("malformed frame")
    table: _Table = dict(enumerate(_SHAPE_ENTRY.iter_unpack(body[table_at:])))
    table[WHOLE_GRAIN] = (None, 1)
    items = _items(body[_RUN.size : table_at], 3 * count)
    try:
        steps, shape_ids, readings = _as_numbers(items, count, table) or _by_shape(
            items, count, table
        )
        uptimes = list(accumulate(steps, initial=uptime))[1:]
    except (IndexError, KeyError, TypeError) as error:
        raise FrameError("malformed frame") from error
    if uptimes and not 0 <= min(uptimes) <= max(uptimes) < _MAX_UPTIME:
        raise FrameError("malformed frame")
    return Run._make((oldest, boot, first, parse_sync(sync), uptimes, shape_ids, readings))


def _as_numbers(
    items: list[Any], count: int, table: _Table
) -> tuple[list[int], dict[int, bytes | None], tuple[list[int], list[int]]] | None:
    """Each reading's step in time, the shapes, and the readings, if each is one number."""
    if len(items) != 3 * count or bytes in map(type, values := items[2::3]):
        return None
    shape_ids = dict.fromkeys(numbers := items[::3])
    for number in shape_ids:
        shape_ids[number], width = table.get(number, (None, -1))
        if width != 1:
            return None
    return items[1::3], shape_ids, (numbers, values)


def _by_shape(
    items: list[Any], count: int, table: _Table
) -> tuple[list[int], dict[int, bytes | None], list[ShapeReadings]]:
    steps, entries = _in_strides(items, count, table) or _one_by_one(items, count, table)
    return steps, dict(enumerate(entry.shape_id for entry in entries)), entries


def _places(numbers: list[int]) -> dict[int, list[int]]:
    found = defaultdict(list)
    for place, number in enumerate(numbers):
        found[number].append(place)
    return found


def _one_by_one(
    items: list[Any], count: int, table: _Table
) -> tuple[list[int], list[ShapeReadings]]:
    """Each reading's step in time, and the readings by shape."""
    steps = []
    found: dict[int, tuple[list[int], list[list[int | bytes]]]] = {}
    at = 0
    for place in range(count):
        number = items[at]
        steps.append(items[at + 1])
        end = at + 2 + table[number][1]
        places, rows = found.setdefault(number, ([], []))
        places.append(place)
        rows.append(items[at + 2 : end])
        at = end
    if at != len(items):
        raise FrameError("malformed frame")
    return steps, [
        ShapeReadings(table[number][0], places, list(zip(*rows, strict=True)))
        for number, (places, rows) in found.items()
    ]


def _in_strides(
    items: list[Any], count: int, table: _Table
) -> tuple[list[int], list[ShapeReadings]] | None:
    """The same, faster, where every reading has as many values as the first. Else None."""
    if not count or len(items) != count * (stride := 2 + table[items[0]][1]):
        return None
    columns = [items[at::stride] for at in range(2, stride)]
    entries = []
    for number, places in _places(items[::stride]).items():
        shape_id, width = table.get(number, (None, -1))
        if width != len(columns):
            return None
        entries.append(
            ShapeReadings(shape_id, places, [[own[at] for at in places] for own in columns])
        )
    return items[1::stride], entries


def _items(data: bytes, likely: int) -> list[Any]:
    """`likely` is how many there are, if each reading has one value."""
    try:  # as an array, which is quicker
        items: list[Any] = msgpack.unpackb(_ARRAY.pack(0xDD, likely) + data, raw=True)
    except (ValueError, msgpack.UnpackException):
        items = _streamed(data)
    if not _ITEM_TYPES.issuperset(map(type, items)):
        raise FrameError("malformed frame")
    return items


def _streamed(data: bytes) -> list[Any]:
    unpacker = msgpack.Unpacker(raw=True, max_buffer_size=MAX_FRAME, read_size=MAX_FRAME)
    unpacker.feed(data + b"\x00")  # an item that is cut short swallows this, and is noticed
    try:
        items = list(unpacker)
    except (ValueError, msgpack.UnpackException) as error:
        raise FrameError("malformed frame") from error
    if unpacker.tell() != len(data) + 1 or items.pop() != 0:
        raise FrameError("malformed frame")
    return items


def build_ack(
    frame: Frame,
    key: bytes,
    sync: Sync | None,
    run_boot: bytes = bytes(8),
    until: int = 0,
    resend: bool = False,
    wanted: Sequence[bytes] = (),
    has_orders: bool = False,
) -> bytes:
    time = sync.to_bytes() if sync else b""
    flags = _RESEND * resend | _HAS_ORDERS * has_orders
    ack = _ACK_HEAD.pack(
        1, _ACK, flags, frame.device, frame.boot, frame.uptime_ms, time, run_boot, until
    )
    if wanted:
        ack += b"".join(wanted[:MAX_WANTED])
    return ack + tag_of(ack, key)


def build_prompt(frame: Frame, key: bytes, token: bytes, *, send_now: bool) -> bytes:
    flags = _PROMPT | _SEND_NOW * send_now
    prompt = _ACK_HEAD.pack(1, _ACK, flags, frame.device, frame.boot, 0, b"", token, 0)
    return prompt + tag_of(prompt, key)
