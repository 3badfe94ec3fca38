"""Is this a grain that a device may send? A shape is checked once, and then only its values."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import msgpack

from ..oms import canonical
from ..oms.errors import GrainError
from ..oms.fields import fields_of
from ..oms.grain import PROFILES, decode
from ..oms.shape import Shape, shape_of, split
from .dating import LAST_MS
from .frames import ShapeReadings

MAX_BYTES = PROFILES["lightweight"].max_bytes
_MAX_DECIMALS = 18
MISFIT = "the reading does not fit its sensor's shape"
LOST_SHAPE = "the board's spool has lost this sensor's shape"
_RESERVED = ("gw:", "agent:")
# These describe a reading. Every other field of the specification claims something for it.
_DESCRIPTIVE = frozenset(
    "type subject relation object confidence created_at namespace context observer_id"  # noqa: SIM905
    " observer_type frame_id sync_group observer_model observation_mode observation_scope"
    " compression_ratio source_type importance structural_tags timestamp_ms valid_from valid_to"
    " temporal_type entity_id epistemic_status run_id session_id category license".split()
)
_CLAIMS = fields_of("observation").keys() - _DESCRIPTIVE


class Definition(NamedTuple):
    """A shape as a board sent it. `shape` is None if it was refused, or the board has lost it."""

    decimals: int
    sample: bytes
    shape: Shape | None


class Accepted(NamedTuple):
    shape: Shape
    places: list[int]
    created: list[int]
    columns: list[list[str]]


class Refused(NamedTuple):
    place: int
    error: GrainError
    grain: bytes


def check_grain(grain: bytes) -> None:
    fields = decode(grain, profile="lightweight")
    if fields["type"] != "observation":
        raise GrainError("ERR_SCHEMA", "a device may send only observations", "not an observation")
    for name in sorted(_CLAIMS & fields.keys()):
        raise GrainError("ERR_SCHEMA", f"a device may not set {name}", "claim")
    if fields.get("source_type", "sensor") != "sensor":
        raise GrainError("ERR_SCHEMA", "a device's source_type can only be sensor", "source type")
    if any(key.startswith("gw:") for key in (*fields, *fields.get("context", ()))):
        raise GrainError("ERR_SCHEMA", "only the gateway may write gw: context", "reserved name")
    if fields.get("namespace", "").startswith(_RESERVED):
        raise GrainError(
            "ERR_SCHEMA", "namespaces under gw: and agent: are reserved", "reserved namespace"
        )


def define(data: bytes) -> Definition:
    decimals, sample = min(data[0], _MAX_DECIMALS) if data else 0, data[1:]
    try:
        check_grain(sample)
    except GrainError:
        return Definition(decimals, sample, None)
    return Definition(decimals, sample, shape_of(sample) if data[0] == decimals else None)


def verify_whole(place: int, grain: bytes) -> Accepted | Refused:
    try:
        check_grain(grain)
    except GrainError as error:
        return Refused(place, error, grain)
    shape, created, values = split(grain)
    return Accepted(shape, [place], [created], [[value] for value in values])


def verify(
    entry: ShapeReadings, definition: Definition | None, board_times: list[int]
) -> list[Accepted | Refused]:
    """Sort the readings of one entry into those to store and those to quarantine."""
    if definition is None:
        grains = (item if isinstance(item, bytes) else b"" for item in entry.columns[0])
        return list(map(verify_whole, entry.places, grains))
    created = [board_times[place] for place in entry.places]
    shape = definition.shape
    if shape and shape.width == len(entry.columns) and 0 <= min(created) <= max(created) <= LAST_MS:
        try:
            columns = [_texts(column, definition.decimals) for column in entry.columns]
        except (UnicodeDecodeError, GrainError):
            pass
        else:
            # Each slot is one byte in the sample, and a long text takes two more for its length.
            longest = sum(2 + max(map(len, map(str.encode, column))) for column in columns)
            if len(shape.sample) + 8 + longest <= MAX_BYTES:
                return [Accepted(shape, entry.places, created, columns)]
    rows = zip(*entry.columns, strict=True) if entry.columns else [()] * len(created)
    return [
        _verify_slowly(place, definition, time, row)
        for place, time, row in zip(entry.places, created, rows, strict=True)
    ]


def decimal_text(scaled: int, decimals: int) -> str:
    if not decimals:
        return str(scaled)
    digits = str(abs(scaled)).zfill(decimals + 1)
    return f"{'-' if scaled < 0 else ''}{digits[:-decimals]}.{digits[-decimals:]}"


def _texts(values: Sequence[Any], decimals: int) -> list[str]:
    if bytes not in map(type, values) and min(values) >= 0:  # most are, and need no sign
        if not decimals:
            return list(map(str, values))
        return list(map(f"%d.%0{decimals}d".__mod__, map(divmod, values, repeat(10**decimals))))
    texts = {}
    for value in set(values):
        if isinstance(value, int):
            texts[value] = decimal_text(value, decimals)
        else:
            texts[value] = text = value.decode()
            canonical.check_text(text)
    return list(map(texts.__getitem__, values))


def _verify_slowly(
    place: int, definition: Definition, created: int, values: Sequence[int | bytes]
) -> Accepted | Refused:
    """Build the grain that the board meant, valid or not, and check it as a whole."""
    texts = [
        decimal_text(value, definition.decimals)
        if isinstance(value, int)
        else value.decode(errors="surrogateescape")
        for value in values
    ]
    grain = _fill(definition.sample, created, texts)
    if grain is not None:
        return verify_whole(place, grain)
    error = GrainError("ERR_CORRUPT", MISFIT)
    if not definition.sample:
        error = GrainError("ERR_CORRUPT", LOST_SHAPE)
    elif isinstance(verdict := verify_whole(place, definition.sample), Refused):
        error = verdict.error
    # There is no grain to keep, so keep what it would have been made of.
    return Refused(place, error, definition.sample + msgpack.packb([created, *values]))


def _fill(sample: bytes, created: int, texts: list[str]) -> bytes | None:
    try:
        payload: dict[str, Any] = msgpack.unpackb(sample[9:])
        if msgpack.packb(payload) != sample[9:] or "ca" not in payload:
            return None
        slots = [(payload["ctx"], key) for key in payload.get("ctx", ())]
        slots += [(payload, "o"), (payload, "sg")]
        empty = [(holder, key) for holder, key in slots if holder.get(key) == ""]
        for (holder, key), text in zip(empty, texts, strict=True):
            holder[key] = text
        payload["ca"] = created
        body: bytes = msgpack.packb(payload, unicode_errors="surrogateescape")
        return sample[:5] + (created // 1000).to_bytes(4, "big") + body
    except (ValueError, TypeError, AttributeError, OverflowError, msgpack.UnpackException):
        return None
