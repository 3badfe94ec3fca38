"""From a board's lightweight grain to the standard profile.

The store keeps only this function's inputs, and rebuilds the grain on demand. So the bytes that
a version gives must never change: `shared_vectors/upgrades.json` holds them.
"""

import json
from binascii import hexlify
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

import msgpack

from .errors import GrainwireError
from .grain import flags_for
from .shape import Shape
from .template import Hole, Template

VERSION = 1
_TEXT_OF_64 = b"\xd9\x40"  # how MessagePack starts one


class Stamp(NamedTuple):
    """What the gateway knew of a run of readings."""

    gateway_did: str
    device: str
    boot: str
    clock: str
    place: str | None = None
    pose: str | None = None
    pose_frame: str | None = None
    tags: tuple[str, ...] = ()
    bounds: tuple[int, int] | None = None
    version: int = VERSION


@lru_cache(maxsize=1024)
def stamp_text(stamp: Stamp) -> str:
    return json.dumps({name: value for name, value in stamp._asdict().items() if value})


@lru_cache(maxsize=1024)
def parse_stamp(text: str) -> Stamp:
    known = json.loads(text)
    if known["version"] > VERSION:
        raise GrainwireError("these readings were stored by a newer grainwire: upgrade this one")
    known |= {name: tuple(known[name]) for name in ("tags", "bounds") if name in known}
    return Stamp(**known)


@lru_cache(maxsize=4096)
def _template(shape: Shape, stamp: Stamp) -> Template:
    not_before, not_after = map(str, stamp.bounds) if stamp.bounds else (None, None)
    known = {
        "gw:device": stamp.device,
        "gw:boot": stamp.boot,
        "gw:seq": Hole("sequence"),
        "gw:clock": stamp.clock,
        "gw:place": stamp.place,
        "gw:pose": stamp.pose,
        "gw:pose_frame": stamp.pose_frame,
        "gw:not_before": not_before,
        "gw:not_after": not_after,
    }
    payload = {"im": 0.3} | shape.payload
    payload |= {
        "adid": stamp.gateway_did,
        "ctx": shape.payload.get("ctx", {}) | {k: v for k, v in known.items() if v is not None},
        "df": [Hole("source")],
        "pc": [{"method": "sensor_read", "source_hash": Hole("source"), "weight": 1.0}],
        "st": "sensor",
        "tms": Hole("time"),
    }
    if stamp.tags:
        own = shape.payload.get("tags", [])
        payload["tags"] = own + [tag for tag in stamp.tags if tag not in own]
    flags = max(shape.sample[1], flags_for(payload))
    return Template(bytes((1, flags)) + shape.sample[2:5], payload)


def upgrade(
    shape: Shape,
    stamp: Stamp,
    sources: list[bytes],
    sequences: list[int],
    times: list[int],
    columns: list[list[str]],
) -> list[bytes]:
    """The upgraded grains. `sources` are the SHA-256 digests of the board's."""
    values = {"source": map(bytes.hex, sources), "sequence": map(str, sequences)}
    return _template(shape, stamp).fill(times, values | dict(enumerate(columns)))


@lru_cache(maxsize=4096)
def _fillers(shape: Shape, stamp: Stamp) -> tuple[Any, ...]:
    slots = range(shape.width)
    return (
        *shape.template.filler((None, "time", *slots)),
        *_template(shape, stamp).filler((None, "time", "source", "sequence", *slots)),
    )


def address_starts(
    shape: Shape,
    stamp: Stamp,
    size: int,
    sequences: list[int],
    created: list[int],
    times: list[int],
    columns: list[list[str]],
) -> bytes:
    """For each reading, `size` bytes of the board grain's address and of the upgraded one's.

    It hashes what `Shape.grains` and `upgrade` give, in one pass that keeps no grain.
    """
    board, board_order, standard, standard_order = _fillers(shape, stamp)
    pack = msgpack.Packer(buf_size=1024).pack
    starts = []
    rows = zip(sequences, created, times, *[map(pack, column) for column in columns], strict=True)
    for row in rows:
        own, time, values = row[1], row[2], row[3:]
        when = ((own // 1000).to_bytes(4, "big"), pack(own))
        source = sha256(board % board_order(when + values)).digest()
        if time != own:
            when = ((time // 1000).to_bytes(4, "big"), pack(time))
        added = (_TEXT_OF_64 + hexlify(source), pack(str(row[0])))
        upgraded = sha256(standard % standard_order(when + added + values)).digest()
        starts.append(source[:size] + upgraded[:size])
    return b"".join(starts)


def digests(grains: list[bytes]) -> list[bytes]:
    return [sha256(grain).digest() for grain in grains]
