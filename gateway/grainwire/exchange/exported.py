"""Readings that a gateway exported as whole grains, taken apart into segments again.

What is guessed of a grain counts for nothing until the segment gives that very grain back.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

import msgpack

from ..ingest.dating import LAST_MS
from ..ingest.verification import check_grain
from ..oms import canonical
from ..oms.errors import GrainwireError
from ..oms.grain import HEADER, PROFILES, decode, flags_for
from ..oms.shape import Shape, shape_of, split
from ..oms.upgrade import Stamp, digests, parse_stamp, stamp_text
from ..store.devices import check_name
from ..store.readings.segment import PREFIX, Segment
from .records import Blob, Record

_BYTES_AT_ONCE = 8 << 20  # a part has a run for each sensor, which costs as much as six readings
_LEAST_BYTES = 256  # that a record is taken to need in memory
_AS_FIELDS = 8  # times as much with its fields, which gain nothing from a large part
_MARK = canonical.pack("gw:seq")
_BOOT = re.compile(r"([0-9a-f]{2}){1,16}(-([2-9]|[1-9][0-9]{1,8}))?")
_MOST_READINGS = 2**40  # of a boot, so that no sum of their counts overflows
_MAX_UPGRADED = 8192
_STAMPED = ("gw:device", "gw:boot", "gw:clock", "gw:place", "gw:pose", "gw:pose_frame")
_MAX_DEPTH = PROFILES["lightweight"].max_depth
_MOST_OWN_TAGS = 16
_DEFAULTS = (("im", "st"), ("st",), ("im",), ())  # the keys that the upgrade may have added
_NO_READING = (ValueError, OverflowError, TypeError, LookupError, AttributeError, GrainwireError)


class Run(NamedTuple):
    """Readings of one sensor in one boot."""

    sample: bytes
    stamp: Stamp
    segment: Segment
    sources: list[bytes]  # the digests of the board's grains
    upgrades: list[bytes]  # and of the upgraded ones
    paired: list[bool]  # whether the file had the board's grain too

    @property
    def grain_count(self) -> int:
        return len(self.paired) + sum(self.paired)

    def pick(self, places: Sequence[int]) -> "Run":
        if len(places) == len(self.paired):
            return self
        sources, upgrades = [self.sources[n] for n in places], [self.upgrades[n] for n in places]
        segment = self.segment.pick(places)
        segment.prefixes = _prefixes(sources, upgrades)
        paired = [self.paired[n] for n in places]
        return Run(self.sample, self.stamp, segment, sources, upgrades, paired)

    def extend(self, other: "Run") -> None:
        self.segment.extend(other.segment)
        self.sources.extend(other.sources)
        self.upgrades.extend(other.upgrades)
        self.paired.extend(other.paired)

    def grains(self) -> Iterator[bytes]:
        """As the file had them."""
        shape = shape_of(self.sample)
        both = self.segment.originals(shape), self.segment.upgraded(shape, self.stamp)
        for is_paired, original, upgraded in zip(self.paired, *both, strict=True):
            yield from (original, upgraded) if is_paired else (upgraded,)


class _Guess(NamedTuple):
    place: int  # among the records
    upgraded: bytes
    original: bytes | None  # the board's grain, if that came just before
    sequence: int
    created: int
    time: int
    values: list[str]


def in_parts(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Each fits in memory, and no board's grain is parted from its upgraded one."""
    part, size = list[Record](), 0
    for record in records:
        if size >= _BYTES_AT_ONCE and (_is_marked(part[-1]) or not _is_marked(record)):
            yield part
            part, size = [], 0
        part.append(record)
        if isinstance(record, Blob):
            size += (_LEAST_BYTES + len(record.data)) * (_AS_FIELDS if record.checked else 1)
        else:
            size += _LEAST_BYTES + len(repr(record))
    yield part


def _is_marked(record: Record) -> bool:
    return isinstance(record, Blob) and _MARK in record.data


def runs_among(records: Sequence[Record]) -> tuple[list[Run], list[Record]]:
    """The readings, each of them checked as a board's is, and all the other records in order."""
    alike: dict[bytes, list[_Guess]] = defaultdict(list)
    before = b""
    for place, record in enumerate(records):
        data = record.data if isinstance(record, Blob) and _is_plain(record) else b""
        if _MARK in data and len(data) <= _MAX_UPGRADED:
            try:
                common, guess = _taken_apart(place, data, before)
            except _NO_READING:
                pass
            else:
                alike[common].append(guess)
                data = b""
        before = data
    runs, taken = [], set()
    for common, guesses in alike.items():
        run, proven = _proven(common, guesses)
        runs += [run] if run else []
        taken |= {one.place for one in proven}
        taken |= {one.place - 1 for one in proven if one.original}
    return runs, [record for place, record in enumerate(records) if place not in taken]


def _is_plain(blob: Blob) -> bool:
    """It asks for nothing but to be stored, and is what it claims to be."""
    return not blob.supersedes and (
        blob.address is None or blob.address == sha256(blob.data).hexdigest()
    )


def _taken_apart(place: int, data: bytes, before: bytes) -> tuple[bytes, _Guess]:
    """What it has in common with the other readings of its run, and what is its own."""
    payload = msgpack.unpackb(data[HEADER.size :])
    context = payload["ctx"]
    sequence, time = int(context.pop("gw:seq")), payload.pop("ca")
    (source,) = payload.pop("df")
    del payload["pc"], payload["tms"]
    values = []
    for key, text in context.items():
        if key[:3] != "gw:" and (key != "unit" or not text):
            values.append(text)
            context[key] = ""
    for key in ("o", "sg"):
        if key in payload:
            values.append(payload[key])
            payload[key] = ""
    if not "".join(values).isascii():
        for text in values:
            canonical.check_text(text)
    original = before if before and sha256(before).hexdigest() == source else None
    created = msgpack.unpackb(original[HEADER.size :])["ca"] if original else time
    is_dated = type(time) is type(created) is int and min(time, created) >= 0
    if not (is_dated and max(time, created) <= LAST_MS and 0 <= sequence < _MOST_READINGS):
        raise ValueError
    guess = _Guess(place, data, original, sequence, created, time, values)
    return data[:5] + canonical.pack(payload), guess


def _proven(common: bytes, guesses: list[_Guess]) -> tuple[Run | None, list[_Guess]]:
    """Only the upgraded grain is compared, since it holds the address of the board's."""
    samples = guesses[0], guesses[len(guesses) // 2], guesses[-1]
    fitting = (form for one in samples for form in _forms(common) if _fits(form[0], one))
    if (form := next(fitting, None)) is None:
        return None, []
    shape, stamp = form
    segment = _segment(guesses)
    sources = digests(originals := segment.originals(shape))
    rebuilt, most = segment.upgraded(shape, stamp, sources), PROFILES["lightweight"].max_bytes
    places = [
        n
        for n, one in enumerate(guesses)
        if one.upgraded == rebuilt[n] and len(originals[n]) <= most
    ]
    upgrades, paired = digests(rebuilt), [bool(one.original) for one in guesses]
    segment.prefixes = _prefixes(sources, upgrades)
    run = Run(shape.sample, stamp, segment, sources, upgrades, paired)
    return run.pick(places) if places else None, [guesses[n] for n in places]


def _fits(shape: Shape, guess: _Guess) -> bool:
    (original,) = shape.grains([guess.created], [[text] for text in guess.values])
    return sha256(original).hexdigest().encode() in guess.upgraded


def _segment(guesses: list[_Guess]) -> Segment:
    sequences, created, times, values = map(list, list(zip(*guesses, strict=True))[3:])
    return Segment(sequences, created, times, list(map(list, zip(*values, strict=True))))


def _prefixes(sources: list[bytes], upgrades: list[bytes]) -> bytes:
    return b"".join([a[:PREFIX] + b[:PREFIX] for a, b in zip(sources, upgrades, strict=True)])


def _forms(common: bytes) -> Iterator[tuple[Shape, Stamp]]:
    """An upgraded grain does not say which tags, importance and source type were the board's."""
    tags = msgpack.unpackb(common[5:]).get("tags")
    for own_tags in range(min(len(tags), _MOST_OWN_TAGS) + 1 if isinstance(tags, list) else 1):
        for left_out in _DEFAULTS:
            if form := _form(common, own_tags, left_out):
                yield form


@lru_cache(maxsize=4096)
def _form(common: bytes, own_tags: int, left_out: tuple[str, ...]) -> tuple[Shape, Stamp] | None:
    """None unless a board may send such grains, and a gateway could have stamped them so."""
    payload: dict[str, Any] = msgpack.unpackb(common[5:])
    try:
        context, tags = payload.pop("ctx"), payload.pop("tags", [])
        stamp = _stamp(payload.pop("adid"), context, tags[own_tags:])
        context = {key: text for key, text in context.items() if not key.startswith("gw:")}
        board = {key: value for key, value in payload.items() if key not in left_out}
        board |= {"ca": 0, "ctx": context or None, "tags": tags[:own_tags] or None}
        header = bytes((1, flags_for({"tags": tags[:own_tags]}))) + common[2:5] + bytes(4)
        shape = _shape(header + canonical.pack(canonical.normalise(board, _MAX_DEPTH)))
        one = Segment([0], [0], [0], [[""]] * shape.width)
        decode(one.upgraded(shape, stamp)[0], profile="standard")
    except _NO_READING:
        return None
    return shape, stamp


@lru_cache(maxsize=1024)
def _shape(grain: bytes) -> Shape:
    check_grain(grain)
    return split(grain)[0]


def _stamp(did: str, context: dict[str, str], tags: list[str]) -> Stamp:
    device, boot, clock, *placing = map(context.get, _STAMPED)
    is_printable = "".join([did, *context.values(), *tags]).isprintable()
    if not (device and boot and clock and is_printable and _BOOT.fullmatch(boot)):
        raise ValueError
    check_name(device)
    bounds = None
    if "gw:not_before" in context:
        bounds = int(context["gw:not_before"]), int(context["gw:not_after"])
    place, pose, frame = placing
    stamp = Stamp(did, device, boot, clock, place, pose, frame, tuple(tags), bounds)
    return parse_stamp(stamp_text(stamp))  # as it will be read back
