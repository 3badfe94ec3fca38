"""One sensor's Observation grain, laid out once as constant parts with slots between them."""

from struct import pack_into

from ._pack import MAX_GRAIN, put_ratio, put_text_length
from ._runtime import load, system, viper
from ._sha256 import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_MAX_GROUP = 48


def _text(what: str, value: object) -> bytes:
    if not isinstance(value, str) or not value or value[0] == "\ufeff":
        raise ValueError(what + " must be text that is not empty and has no byte-order mark")
    data = system.utf8(value)
    if len(data) > MAX_GRAIN:
        raise ValueError(what + " is too long for a grain of 512 bytes")
    return data


def packed(text: bytes) -> bytes:
    length = bytearray(3)
    return bytes(length[: put_text_length(length, 0, len(text))]) + text


def decimal_text(scaled: int, decimals: int) -> bytes:
    digits = str(abs(scaled))
    if decimals:
        digits = "0" * (decimals + 1 - len(digits)) + digits
        digits = digits[:-decimals] + "." + digits[-decimals:]
    return (("-" if scaled < 0 else "") + digits).encode()


def _float64(value: float) -> bytes:
    item = bytearray(9)
    if 1.0 + 1e-12 > 1.0:
        pack_into(">Bd", item, 0, 0xCB, value + 0.0)
    else:  # single precision: 0.9 is really 0.89999998, so take six decimals as meant
        put_ratio(item, 0, round(value * 1_000_000), 1_000_000)
    return bytes(item)


class SyncGroup:
    """The name of one capture, shared by the sensors that were made with it.

    `next()` starts a new capture, named `PREFIX-N`, without allocating. `set()` names one outright.
    """

    def __init__(self, prefix: str) -> None:
        self.set(prefix)
        self.next()

    def set(self, name: str) -> None:
        text = _text("a sync group", name)
        if len(text) > _MAX_GROUP - 11:
            raise ValueError("a sync group's name has at most 37 bytes")
        self._name = text
        self._number = 0

    def next(self) -> None:
        self._number += 1


class Observation:
    """Encodes one sensor's readings. A shape that cannot fit 512 bytes raises ValueError."""

    def __init__(
        self,
        observer_id: str,
        observer_type: str,
        *,
        namespace: str = "shared",
        subject: str | None = None,
        relation: str = "mg:perceives",
        confidence: float = 1.0,
        unit: str | None = None,
        decimals: int | None = None,
        channels: "Sequence[str] | None" = None,
        frame_id: str | None = None,
        sync_group: str | SyncGroup | None = None,
        context: dict[str, str] | None = None,
    ) -> None:
        self._decimals = decimals = decimals or 0
        if not isinstance(decimals, int) or not 0 <= decimals <= 18:
            raise ValueError("decimals must be a whole number from 0 to 18")
        if not 0 <= confidence <= 1:
            raise ValueError("confidence must be between 0 and 1")
        if channels is not None and (isinstance(channels, str) or not channels):
            raise ValueError("channels must be a tuple of names")

        # An empty value is a slot, to be filled for each reading.
        names = [_text("a channel", name) for name in channels or ()]
        entries = [(name, b"") for name in names]
        for key, value in (context or {}).items():
            entries.append((_text("a context key", key), _text(key, value)))
        if unit:
            entries.append((b"unit", _text("unit", unit)))
        entries.sort()
        if len(dict(entries)) < len(entries) or any(e[0][:3] == b"gw:" for e in entries):
            raise ValueError("channels, unit and context need distinct names, none starting gw:")
        self._order = bytes(names.index(name) for name, text in entries if not text)
        self._group = sync_group if isinstance(sync_group, SyncGroup) else None

        space = _text("namespace", namespace)
        fields = [] if frame_id is None else [(b"fid", _text("frame_id", frame_id))]
        fields.append((b"ns", space))
        if not names:
            fields.append((b"o", b""))
        fields.append((b"oid", _text("observer_id", observer_id)))
        fields.append((b"otype", _text("observer_type", observer_type)))
        fields.append((b"r", _text("relation", relation)))
        fields.append((b"s", _text("subject", observer_id if subject is None else subject)))
        if sync_group is not None:
            fields.append((b"sg", b"" if self._group else _text("sync_group", sync_group)))
        fields.append((b"t", b"observation"))

        head = b"\x01\x00\x06" + digest(space)[:2] + bytes(4)
        head += bytes((0x82 + len(fields) + bool(entries),)) + b"\xa1c" + _float64(confidence)
        head += b"\xa2ca\xcf" + bytes(8)
        if entries:
            head += b"\xa3ctx" + (b"\xde\x00" if len(entries) > 15 else b"")
            head += bytes((len(entries) if len(entries) > 15 else 0x80 | len(entries),))
        self._parts = parts = [head]
        for name, text in entries + fields:
            parts[-1] += packed(name)
            if text:
                parts[-1] += packed(text)
            else:
                parts.append(b"")

        # What the values may take, their length prefixes included.
        self._room = MAX_GRAIN - sum(map(len, parts)) - (_MAX_GROUP + 2 if self._group else 0)
        if self._room < (len(names) or 1) * (max(10, decimals + 1) + 3):
            raise ValueError("this sensor's grain cannot fit 512 bytes: use fewer or shorter names")
        self._prepare()

    def _prepare(self) -> None:
        self._use(viper("_encode_viper") or load("_encode"))

    def _use(self, encoder: "Any") -> None:
        self._encoder = encoder
        self._plan = encoder.plan(self._parts, self._decimals)
        self._encode = encoder.encode
        self._single = not self._order and not self._group

    def encode_into(self, buffer: bytearray, value: "Any", seconds: int, millis: int = 0) -> int:
        """Write one reading at the start of `buffer`, and return its length.

        `value` is a scaled integer, a sequence of them with one a channel, or text.
        `seconds` counts from 2020-01-01 UTC. Integers below 2**30 allocate nothing.
        """
        if self._single and type(value) is int and -0x3FFFFFFF <= value <= 0x3FFFFFFF:
            length: int = self._encode(buffer, self._plan, value, seconds, millis)
            return length
        encoder = self._encoder
        plan = self._plan
        order = self._order
        if order and len(value) != len(order):
            raise ValueError("this sensor takes one value a channel")
        at: int = encoder.begin(buffer, plan, seconds, millis)
        part = 1
        while part <= (len(order) or 1):
            item = value[order[part - 1]] if order else value
            if type(item) is int and -0x3FFFFFFF <= item <= 0x3FFFFFFF:
                at = encoder.put_decimal(buffer, at, item, self._decimals)
            else:
                at = self._put_text(buffer, at, item)
            at = encoder.put_part(buffer, at, plan, part)
            part += 1
        if self._group:
            at = encoder.put_part(buffer, self._put_group(buffer, at, self._group), plan, part)
        if at > MAX_GRAIN:
            raise ValueError("this reading makes the grain longer than 512 bytes")
        return at

    def _put_text(self, buffer: bytearray, at: int, value: object) -> int:
        if isinstance(value, int):
            item = packed(decimal_text(value, self._decimals))
        elif isinstance(value, str):
            item = packed(_text("a reading", value) if value else b"")
        else:
            raise TypeError("a value is a scaled integer or text")
        if at + len(item) > len(buffer):
            raise ValueError("the buffer is too small for this grain")
        buffer[at : at + len(item)] = item
        return at + len(item)

    def _put_group(self, buffer: bytearray, at: int, group: SyncGroup) -> int:
        name = group._name
        length = len(name) + (1 if group._number else 0)
        rest = group._number
        while rest:
            rest //= 10
            length += 1
        if at + 2 + length > len(buffer):
            raise ValueError("the buffer is too small for this grain")
        at = put_text_length(buffer, at, length)
        for index in range(len(name)):
            buffer[at + index] = name[index]
        rest = group._number
        for index in range(length - 1, len(name) - 1, -1):
            buffer[at + index] = 48 + rest % 10 if rest else 45
            rest //= 10
        return at + length
