"""Where the robot was and what it saw around a moment, such as a failure. For a trace."""

import math
from collections.abc import Container, Iterator
from contextlib import closing
from typing import Any

from ..store.memory.entries import GIST, OBSERVATION
from ..store.memory.index import MemoryIndex, Wanted
from ..store.readings.sensor import Sensor
from ..store.storage import Storage
from ..times import format_time
from .judging import WINDOW_MS
from .records import SHORT

BEFORE_MS, AFTER_MS = 10_000, 2000  # what led to it, and what came of it
_MAX_SENSORS = 12  # so that a site's other sensors do not bury the trace
_MAX_SIGHTINGS = 6
_MAX_TEXT = 240

Data = dict[str, Any]


def around(storage: Storage, index: MemoryIndex, time_ms: int, devices: Container[str]) -> Data:
    """The sensors of `devices` come first, and then those that reported closest to the moment."""
    sensors = (_reading(storage, sensor, time_ms) for sensor in storage.series.sensors())
    readings = sorted(
        filter(None, sensors),
        key=lambda one: (one["device"] not in devices, abs(one["time_ms"] - time_ms)),
    )
    sightings = _sightings(index, time_ms)
    return {
        "time_ms": time_ms,
        "since_ms": time_ms - BEFORE_MS,
        "until_ms": time_ms + AFTER_MS,
        "pose": _pose(storage, index, time_ms),
        "readings": readings[:_MAX_SENSORS],
        "observations": sorted(sightings[:_MAX_SIGHTINGS], key=lambda one: one["time_ms"]),
        "more": len(readings[_MAX_SENSORS:]) + len(sightings[_MAX_SIGHTINGS:]),
    }


def _reading(storage: Storage, sensor: Sensor, time_ms: int) -> Data | None:
    """The last by then that is not stale, or else the first after it; and each channel's range."""
    series, until = storage.series, time_ms + AFTER_MS + 1
    with (
        closing(series.readings(sensor, time_ms - WINDOW_MS, time_ms + 1, newest=True)) as earlier,
        closing(series.readings(sensor, time_ms + 1, until)) as later,
    ):
        reading = next(earlier, None) or next(later, None)
    if reading is None or reading.clock == "unknown":
        return None
    numbers, channels = reading.values, {}
    for name, text in reading.texts.items():
        channels[name] = {"value": numbers.get(name, text)}
        if span := series.statistics(sensor, name, time_ms - BEFORE_MS, until):
            channels[name] |= {"min": span.minimum, "max": span.maximum, "count": span.size}
    return {
        "device": sensor.device,
        "sensor": sensor.observer_id,
        "unit": sensor.unit,
        "time_ms": reading.time_ms,
        "channels": channels,
    }


def _sightings(index: MemoryIndex, time_ms: int) -> list[Data]:
    """The closest in time first. Once observations are archived, their gist is what is left."""
    after, before = (time_ms - BEFORE_MS) / 1000, (time_ms + AFTER_MS) / 1000
    for kind in (OBSERVATION, GIST):
        wanted = Wanted((kind,), after=after, before=before)
        if entries := index.entries(wanted, "newest", index.extent(wanted).size):
            break
    entries.sort(key=lambda entry: abs(entry.time * 1000 - time_ms))
    return [
        {
            "address": entry.address,
            "time_ms": round(entry.time * 1000),
            "text": entry.text[:_MAX_TEXT],
            "layer": entry.layer,
            "frame": entry.frame,
            "position": list(entry.point) if entry.frame else None,
        }
        for entry in entries
    ]


def _pose(storage: Storage, index: MemoryIndex, time_ms: int) -> Data | None:
    """From the memory's poses or a pose sensor. None where those have a gap."""
    from ..memory.config import SpatioTemporalMemoryConfig  # the memory brings numpy
    from ..memory.placing import Placing

    config, moment = SpatioTemporalMemoryConfig(), [time_ms / 1000]
    if (track := Placing(index, storage, config).track(config.body_frame)) is None:
        return None
    (here,), (ahead,) = (track.places(moment, (x, 0.0, 0.0)) for x in (0.0, 1.0))
    if here is None or ahead is None:
        return None
    frame, point = here
    yaw = math.atan2(ahead[1][1] - point[1], ahead[1][0] - point[0])
    return {"frame": frame, "position": list(point), "yaw": yaw}


def lines_of(found: Data) -> Iterator[str]:
    def when(one: Data) -> str:
        return f"{(one['time_ms'] - found['time_ms']) / 1000:+.3f} s"

    def where(one: Data) -> str:
        return f"({', '.join(f'{n:.2f}' for n in one['position'])}) in {one['frame']}"

    yield f"around the failure at {format_time(found['time_ms'])} [{found['address'][:SHORT]}]"
    pose = found["pose"]
    yield f"  pose: {where(pose)}, yaw {pose['yaw']:.2f} rad" if pose else "  pose: not known"
    for one in found["readings"]:
        place = f" on {one['device']}" if one["device"] else ""
        values = ", ".join(_channel(n, c, one["unit"]) for n, c in one["channels"].items())
        yield f"  read: {one['sensor']}{place}: {values} at {when(one)}"
    for one in found["observations"]:
        place = f", {where(one)}" if one["position"] else ""
        yield f"  saw: {one['text']} at {when(one)}{place} [{one['address'][:SHORT]}]"
    if found["more"]:
        yield f"  ... and {found['more']} more"


def _channel(name: str, channel: Data, unit: str) -> str:
    value = f"{name}{'=' * bool(name)}{channel['value']} {unit}".strip()
    low, high = channel.get("min"), channel.get("max")
    return value if low == high else f"{value} (from {low} to {high})"
