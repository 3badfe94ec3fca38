"""The usual readings, a whole number each, taken from a run to the journal in one pass.

This is the fast path of `verification.verify`, `Ledger.enter` and `LocalSegments.append`, and gives
the same grains. It spends nothing on a sensor that has one reading in a commit.
"""

from binascii import hexlify
from collections.abc import Iterable, Iterator
from hashlib import sha256
from struct import Struct

import msgpack

from ..oms.upgrade import Stamp, template_of
from ..store.readings.bundle import Owner, Piece
from ..store.readings.segment import PREFIX
from .verification import MAX_BYTES, Definition, decimal_text

# The holes of the two grains, for a sensor whose one value is its object.
_ORIGINAL_HOLES = ["time", 0]
_UPGRADED_HOLES = ["time", "sequence", "source", 0, "source", "time"]
_LONGEST_TEXT = 22  # a sign, 20 digits and a point
_TEXT = [bytes([0xA0 + size]) for size in range(32)]  # how MessagePack starts a short text
_TEXT_OF_64 = b"\xd9\x40"
_seconds = Struct(">I").pack


def is_usual(definition: Definition | None, stamp: Stamp) -> bool:
    """Whether any number makes a valid grain of it, and `Stream` can write that."""
    if definition is None or (shape := definition.shape) is None:
        return False
    return (
        len(shape.sample) + 10 + _LONGEST_TEXT <= MAX_BYTES
        and shape.template.holes == _ORIGINAL_HOLES
        and template_of(shape, stamp).holes == _UPGRADED_HOLES
    )


class Stream:
    """One sensor in one boot, under one stamp, with what it has gathered for the next commit."""

    __slots__ = ("decimals", "form", "original", "owner", "prefixes", "records", "upgraded")

    def __init__(self, owner: Owner, definition: Definition, stamp: Stamp) -> None:
        assert definition.shape
        self.owner = owner
        self.decimals = definition.decimals
        self.form = b"%%d.%%0%dd" % self.decimals, 10**self.decimals
        self.original = definition.shape.template.between
        a, b, c, d, e, f, g, h = template_of(definition.shape, stamp).between
        self.upgraded = a, b, c, d + _TEXT_OF_64, e, f + _TEXT_OF_64, g, h
        self.prefixes, self.records = bytearray(), bytearray()


class Lane:
    """The streams of one boot, by their shapes' ids."""

    def __init__(self, stamp: Stamp) -> None:
        self.stamp = stamp
        self.streams: dict[bytes | None, Stream] = {}
        self.span: tuple[int, int] | None = None  # of the times that its streams have gathered
        self._pack = msgpack.Packer(buf_size=16).pack

    def gather(
        self, first: int, readings: Iterable[tuple[Stream, int, int, int]], span: tuple[int, int]
    ) -> None:
        """Each has its `created_at`, its resolved time and its value. `first` numbers the first."""
        pack, join = self._pack, b"".join
        self.span = span if self.span is None else (min(span + self.span), max(span + self.span))
        packed_ms = None  # sensors that are read together share their time's bytes
        for number, (stream, created, time, value) in enumerate(readings, first):
            if value >= 0 and stream.decimals:
                form, scale = stream.form
                text = form % divmod(value, scale)
            else:
                text = decimal_text(value, stream.decimals).encode()
            text = _TEXT[len(text)] + text
            if created != packed_ms:
                packed_ms, when, seconds = created, pack(created), _seconds(created // 1000)
            a, b, c, d = stream.original
            source = sha256(join((a, seconds, b, when, c, text, d))).digest()
            if time == created:
                stream.records += join((pack(number), when, b"\x00", text))
            else:
                stream.records += join((pack(number), when, pack(time - created), text))
                packed_ms, when, seconds = time, pack(time), _seconds(time // 1000)
            named, digits = hexlify(source), b"%d" % number
            a, b, c, d, e, f, g, h = stream.upgraded
            size = _TEXT[len(digits)]
            upgraded = join(
                (a, seconds, b, when, c, size, digits, d, named, e, text, f, named, g, when, h)
            )
            stream.prefixes += source[:PREFIX] + sha256(upgraded).digest()[:PREFIX]

    def take(self) -> Iterator[tuple[Piece, int, int]]:
        """What it has gathered, with bounds on the times."""
        assert self.span
        (first_ms, last_ms), self.span = self.span, None
        for stream in self.streams.values():
            if stream.prefixes:
                yield (stream.owner, stream.prefixes, stream.records), first_ms, last_ms
                stream.prefixes, stream.records = bytearray(), bytearray()
