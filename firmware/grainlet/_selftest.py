"""A check to run on a real board: the right bytes, no allocation, and how fast."""

import json

from ._layout import Layout
from ._observation import Observation
from ._reader import Reader
from ._ring import NO_SYNC, Ring
from ._runtime import TICKS, system
from ._sensor import Sensor
from ._sha256 import address, engine_name
from ._writer import Writer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# From `shared_vectors/grains.json`.
_OBSERVATION = "36e3828dbaeb881f9708ad34dd4f61740631e494891ad64aa402670425dd517a"
_FACT = "3288d0d41cf49a1d428e404f0b6a6fe60388be9536937557f6139b813d53a520"
_SECONDS = 190634400
_NAMES = ("bme280-1", "temperature")
_KEYWORDS: "dict[str, Any]" = {"subject": "boiler-room", "unit": "°C", "decimals": 2}
_TIMING_MS = 200


def _write_fact(writer: Writer) -> int:
    writer.begin(1, 9, _SECONDS)
    writer.key(b"adid")
    writer.text("did:key:z6MkhaXgBZDvotDkL5257faiztiGiC2QtKLGpbnnEGta2doK")
    writer.key(b"c")
    writer.real(9, 1)
    writer.key(b"ca")
    writer.created_at()
    keys = (b"ns", b"o", b"r", b"s", b"st", b"t")
    texts = ("shared", "dark mode", "prefers", "user", "user_explicit", "fact")
    for index in range(6):
        writer.key(keys[index])
        writer.text(texts[index])
    return writer.end()


def _microseconds(function: "Callable[[], object]") -> int:
    started = system.ticks_ms()
    calls = elapsed = 0
    while elapsed < _TIMING_MS:
        for _ in range(10):
            function()
        calls += 10
        elapsed = (system.ticks_ms() - started) & TICKS
    return 1000 * elapsed // calls


def selftest() -> bool:
    """Check the library on this board, and print the results.

    Returns True if all passed. It needs no link and writes no file.
    """
    buffer = bytearray(512)
    shape = Observation(*_NAMES, **_KEYWORDS)
    writer = Writer(buffer)
    ring = Ring(64, bytes(8), 0, 0, NO_SYNC)
    sensor = Sensor(ring, _NAMES[0], Layout(*_NAMES, **_KEYWORDS), True)

    def encode() -> int:
        return shape.encode_into(buffer, 2153, _SECONDS, 7)

    def record() -> None:
        sensor.record_scaled(2153)
        ring.release(ring.first + 1, ring.place_of(ring.first + 1))

    def all_three() -> None:
        encode()
        _write_fact(writer)
        record()

    checks = [
        ("an Observation's address", address(buffer, encode()) == _OBSERVATION),
        ("reading it back", dict(Reader(buffer))["o"] == "21.53"),
        ("the published Fact's address", address(buffer, _write_fact(writer)) == _FACT),
        ("no allocation", system.without_heap(all_three)),
    ]
    for what, passed in checks:
        print("ok  " if passed else "n/a " if passed is None else "FAIL", what)
    length = encode()
    fields = dict(Reader(buffer))
    for what, function in (
        ("record_scaled, and its release", record),
        ("encode_into, " + shape._encoder.__name__.split(".")[-1], encode),
        ("json.dumps of the same fields", lambda: json.dumps(fields)),
        ("address, SHA-256 by " + engine_name(), lambda: address(buffer, length)),
    ):
        print(_microseconds(function), "us:", what)
    return all(passed is not False for _, passed in checks)
