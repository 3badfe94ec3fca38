"""One sensor's Observation grain, laid out as constant parts with slots between them."""

from struct import pack_into

from ._pack import MAX_GRAIN, checked_text, packed
from ._runtime import borrow
from ._sha256 import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from ._sync_group import SyncGroup

_MAX_GROUP = 48  # a name of 37 bytes, a dash and ten digits


def _float64(value: float) -> bytes:
    item = bytearray(9)
    if value == 1 or 1.0 + 1e-12 > 1.0:
        pack_into(">Bd", item, 0, 0xCB, value + 0.0)
    else:  # single precision: 0.9 is really 0.89999998, so take six decimals as meant
        borrow("_wide").put_ratio(item, round(value * 1_000_000), 1_000_000)
    return bytes(item)


def _declarations(kind: str | None, valid: "Any") -> list[bytes]:
    """The tags that tell the gateway what the sensor is."""
    tags = []
    if kind is not None:
        if kind not in ("level", "counter", "total", "angle", "state"):
            raise ValueError("kind must be level, counter, total, angle or state")
        tags.append("kind:" + kind)
    if valid is not None:
        ends = [end for end in valid if end is not None] if isinstance(valid, (tuple, list)) else []
        is_sound = ends and all(isinstance(end, (int, float)) and end - end == 0 for end in ends)
        if not is_sound or len(valid) != 2 or ends[0] > ends[-1]:
            raise ValueError("valid must be (lowest, highest), and one of them may be None")
        tags.append("valid:" + "..".join("" if end is None else str(end) for end in valid))
    return [tag.encode() for tag in tags]


def _scaled(end: float | None, sign: int, decimals: int) -> float:
    """A whole number where it can be, which is compared without allocating."""
    scaled = sign * 10**40 if end is None else end * 10**decimals
    return round(scaled) if abs(round(scaled) - scaled) < 0.01 else scaled


class Layout:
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
        sync_group: "str | SyncGroup | None" = None,
        context: dict[str, str] | None = None,
        kind: str | None = None,
        valid: "tuple[float | None, float | None] | None" = None,
    ) -> None:
        self.decimals = decimals = decimals or 0
        if not isinstance(decimals, int) or not 0 <= decimals <= 18:
            raise ValueError("decimals must be a whole number from 0 to 18")
        if not 0 <= confidence <= 1:
            raise ValueError("confidence must be between 0 and 1")
        if channels is not None and (isinstance(channels, str) or not channels):
            raise ValueError("channels must be a tuple of names")

        # An empty value is a slot, to be filled for each reading.
        names = [checked_text("a channel", name) for name in channels or ()]
        entries = [(name, b"") for name in names]
        for key, value in (context or {}).items():
            entries.append((checked_text("a context key", key), checked_text(key, value)))
        if unit:
            entries.append((b"unit", checked_text("unit", unit)))
        entries.sort()
        if len(dict(entries)) < len(entries) or any(e[0][:3] == b"gw:" for e in entries):
            raise ValueError("channels, unit and context need distinct names, none starting gw:")
        self.order = bytes(names.index(name) for name, text in entries if not text)
        self.names = (observer_id, tuple(channels or ()))
        self.group: Any = sync_group if hasattr(sync_group, "next") else None

        space = checked_text("namespace", namespace)
        fields = [] if frame_id is None else [(b"fid", checked_text("frame_id", frame_id))]
        fields.append((b"ns", space))
        if not names:
            fields.append((b"o", b""))
        fields.append((b"oid", checked_text("observer_id", observer_id)))
        fields.append((b"otype", checked_text("observer_type", observer_type)))
        fields.append((b"r", checked_text("relation", relation)))
        fields.append((b"s", checked_text("subject", observer_id if subject is None else subject)))
        if sync_group is not None:
            fields.append((b"sg", b"" if self.group else checked_text("sync_group", sync_group)))
        fields.append((b"t", b"observation"))

        tags = _declarations(kind, valid)
        self.valid: Any = valid and (
            _scaled(valid[0], -1, decimals),
            _scaled(valid[1], 1, decimals),
        )
        head = b"\x01\x00\x06" + digest(space)[:2] + bytes(4)
        head += (
            bytes((0x82 + len(fields) + bool(entries) + bool(tags),))
            + b"\xa1c"
            + _float64(confidence)
        )
        head += b"\xa2ca\xcf" + bytes(8)
        if entries:
            head += b"\xa3ctx" + (b"\xde\x00" if len(entries) > 15 else b"")
            head += bytes((len(entries) if len(entries) > 15 else 0x80 | len(entries),))
        self.parts = parts = [head]
        for name, text in entries + fields:
            parts[-1] += packed(name)
            if text:
                parts[-1] += packed(text)
            else:
                parts.append(b"")
        if tags:
            parts[-1] += b"\xa4tags" + bytes((0x90 | len(tags),)) + b"".join(map(packed, tags))

        # What the values may take, their length prefixes included.
        self.room = MAX_GRAIN - sum(map(len, parts)) - (_MAX_GROUP + 2 if self.group else 0)
        if self.room < (len(names) or 1) * (max(10, decimals + 1) + 3):
            raise ValueError("this sensor's grain cannot fit 512 bytes: use fewer or shorter names")

    def definition(self) -> bytes:
        """The shape, for the gateway: the decimals, then a grain of 2020-01-01 with empty slots."""
        grain = b"\xa0".join(self.parts)
        dated = grain[:5] + b"\x5e\x0b\xe1\x00" + grain[9:27] + b"\x01\x6f\x5e\x66\xe8\x00"
        return bytes((self.decimals,)) + dated + grain[33:]
