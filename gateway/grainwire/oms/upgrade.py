"""From a board's lightweight grain to the standard profile.

The store keeps only this function's inputs, and rebuilds the grain on demand. So the bytes that
a version gives must never change: `shared_vectors/upgrades.json` holds them.
"""

import json
from binascii import hexlify
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

import msgpack

from .errors import NewerError
from .grain import flags_for
from .shape import Hole, Shape, Template, header_seconds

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
        raise NewerError("these readings were stored by a newer grainwire: upgrade this one")
    known |= {name: tuple(known[name]) for name in ("tags", "bounds") if name in known}
    return Stamp(**known)


@lru_cache(maxsize=4096)
def template_of(shape: Shape, stamp: Stamp) -> Template:
    return _for_any_boot(shape, stamp._replace(boot="")).with_constant("boot", stamp.boot)


@lru_cache(maxsize=256)
def _for_any_boot(shape: Shape, stamp: Stamp) -> Template:
    not_before, not_after = map(str, stamp.bounds) if stamp.bounds else (None, None)
    known = {
        "gw:device": stamp.device,
        "gw:boot": Hole("boot"),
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
    return Template.of(bytes((1, flags)) + shape.sample[2:5], payload)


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
    return template_of(shape, stamp).fill(times, values | dict(enumerate(columns)))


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

    It hashes what `Shape.grains` and `upgrade` give, but packs each value only once.
    """
    pack = msgpack.Packer(buf_size=1024).pack
    packed: dict[object, list[bytes]] = {"time": list(map(pack, created))}
    for slot, column in enumerate(columns):
        packed[slot] = list(map(pack, column))
    seconds = header_seconds(created)
    sources = digests(shape.template.join(seconds, packed))
    if times != created:
        seconds, packed["time"] = header_seconds(times), list(map(pack, times))
    packed["source"] = [_TEXT_OF_64 + hexlify(source) for source in sources]
    packed["sequence"] = list(map(pack, map(str, sequences)))
    upgrades = digests(template_of(shape, stamp).join(seconds, packed))
    return b"".join([a[:size] + b[:size] for a, b in zip(sources, upgrades, strict=True)])


def digests(grains: Iterable[bytes]) -> list[bytes]:
    return [sha256(grain).digest() for grain in grains]
