"""A foreign device's values, dated, numbered and entered. What has come before is left out."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgpack

from ..oms.errors import GrainError, brief
from ..oms.shape import Shape
from ..store.database import DamagedError
from ..store.devices import Boot, Device, Quarantined, past_setting
from ..store.filter import Filter
from ..times import format_time
from .clock import Clock
from .dating import Dated
from .foreign.messages import (
    MAX_SENSORS,
    Message,
    NothingChosenError,
    Value,
    refusal,
    shape_for,
    values_in,
)
from .foreign.source import HTTP, TOPIC, Source
from .ledger import Ledger
from .plain import date_claimed, hosts_boot
from .reception import ForeignArrival
from .verification import Accepted, Refused

_VERSION = 1
_RECENT = 4  # messages of a topic. A broker does not say which of them it has retained
_MAX_TOPICS = 2 * MAX_SENSORS


class Past:
    """What must be remembered of a device's messages. It is committed with their readings."""

    def __init__(self, ledger: Ledger, device: Device) -> None:
        self._database, self._name = ledger.folder.database, past_setting(device)
        self._saved, known = None, {}
        with suppress(DamagedError, ValueError):
            self._saved = self._database.setting(self._name)
            known = json.loads(self._saved or "{}")
        self._options = zlib.crc32((device.link or "").encode())
        # With other options it has other sensors, so they are counted afresh.
        self.sensors = set(known["sensors"] if known.get("options") == self._options else ())
        self.newest_ms: int = known.get("newest_ms", 0)  # of the times that it gave itself
        self._topics: dict[str, list[int]] = known.get("topics", {})  # the retained, then the rest

    def is_repeat(self, message: Message, checksum: int) -> bool:
        retained, *recent = self._topics.get(message.topic, [0])
        is_known = checksum in (retained, *recent)
        if message.is_retained:
            retained = checksum
        else:
            recent = [*(one for one in recent if one != checksum), checksum][-_RECENT:]
        self._topics[message.topic] = [retained, *recent]
        if len(self._topics) > _MAX_TOPICS:
            del self._topics[next(iter(self._topics))]
        return message.is_retained and is_known

    def admit(self, values: list[Value]) -> None:
        names = {value.sensor.name for value in values}
        if len(self.sensors | names) > MAX_SENSORS:
            one = brief(max(names - self.sensors))
            raise refusal(
                f"a device has at most {MAX_SENSORS} sensors, and {one} is beyond that", "fields"
            )
        self.sensors |= names

    def save(self) -> None:
        known = {"version": _VERSION, "options": self._options, "sensors": sorted(self.sensors)}
        text = json.dumps(known | {"newest_ms": self.newest_ms, "topics": self._topics})
        if text != self._saved:
            with suppress(DamagedError):
                self._database.set(self._name, text)


def enter_foreign(
    ledger: Ledger, arrivals: list[ForeignArrival], clock: Clock, host: bytes
) -> None:
    pasts: dict[bytes, Past] = {}
    for arrival in arrivals:
        device, source, message = arrival.device, arrival.source, arrival.message
        past = pasts[device.id] = pasts.get(device.id) or Past(ledger, device)
        arrival.stored, arrival.refusal = 0, None
        if source.way == TOPIC and past.is_repeat(message, arrival.checksum):
            continue
        boot = hosts_boot(ledger, device, host, arrived_ms := arrival.mono_ms + clock.offset_ms)
        arrived = None if clock.doubt else Dated([arrived_ms], "estimated")
        try:
            if isinstance(arrival.values, GrainError):
                raise arrival.values
            dated = _dated(arrival.values, source, message, arrived_ms, arrived, clock.sure)
            past.admit(arrival.values)
        except GrainError as error:
            arrival.refusal = error
            # Once a chosen field has come, it is no mistake that other messages lack it.
            if not (isinstance(error, NothingChosenError) and past.sensors):
                refused = Refused(0, error, msgpack.packb(message[::-1]))
                ledger.enter(device, boot, boot.next_seq, [refused], [arrival.mono_ms], arrived)
                boot.next_seq += 1
            continue
        for reading in _new(ledger, device, past, dated):
            _enter(ledger, device, boot, boot.next_seq, reading, arrival.mono_ms, arrived_ms)
            boot.next_seq += 1
            arrival.stored += 1
    for past in pasts.values():
        past.save()


def read_again(past: Past, source: Source, held: Quarantined) -> "list[_Reading]":
    """A quarantined message, by today's options."""
    try:
        message = Message(*msgpack.unpackb(held.grain)[::-1])
    except (ValueError, TypeError):  # the quarantine has kept only its start
        raise GrainError(held.code, held.reason) from None
    arrived_ms = held.time_ms or 0
    arrived = Dated([arrived_ms], held.clock) if held.clock else None
    values = values_in(message, source, arrived_ms)
    dated = _dated(values, source, message, arrived_ms, arrived, arrived is not None)
    past.admit(values)
    return dated


def enter_again(ledger: Ledger, device: Device, source: Source, held: Quarantined) -> int:
    """Returns how many readings the message stored."""
    arrived_ms, past, boot = held.time_ms or 0, Past(ledger, device), ledger.boot(held.boot)
    dated = read_again(past, source, held)
    readings = list(_new(ledger, device, past, dated))
    # The message had one number. Its other readings get new ones.
    numbers = [held.seq, *range(boot.next_seq, boot.next_seq + len(readings) - 1)]
    boot.next_seq += len(numbers) - 1
    boot.removed += not readings
    for number, reading in zip(numbers, readings, strict=False):
        _enter(ledger, device, boot, number, reading, held.uptime_ms, arrived_ms)
    past.save()
    return len(readings)


_Reading = tuple[Shape, str, Dated | None, bool]  # the last says that the time is the device's own


def _dated(
    values: list[Value],
    source: Source,
    message: Message,
    arrived_ms: int,
    arrived: Dated | None,
    is_sure: bool,
) -> list[_Reading]:
    readings = []
    by_arrival = "retained" if message.is_retained else "arrival"
    is_series = len({value.time_ms for value in values}) > 1  # which must not pile on one instant
    for sensor, text, time_ms in values:
        own = None if time_ms is None else date_claimed(time_ms, arrived_ms, is_sure)
        if time_ms is not None and own is None and (is_series or source.way == HTTP):
            when = format_time(min(max(time_ms, 0), 2**42))
            raise refusal(f"its time, {when}, is before 2022 or over five minutes ahead", "time")
        shape = shape_for(sensor, "device" if own else by_arrival)
        readings.append((shape, text, own or arrived, own is not None))
    return readings


def _new(ledger: Ledger, device: Device, past: Past, dated: list[_Reading]) -> Iterator[_Reading]:
    """A reading that has its own time is known again by that time and its value."""
    early: dict[Shape, list[int]] = defaultdict(list)
    newest_ms = past.newest_ms
    for shape, _, when, is_own in dated:
        if when and is_own:
            early[shape] += when.times if when.times[0] <= newest_ms else []
            past.newest_ms = max(past.newest_ms, *when.times)
    held: set[tuple[object, ...]] = set()
    for shape, times in early.items():
        if times:
            ledger.write()
            wanted = Filter(None, shape.observer_id, None, min(times), max(times) + 1)
            for span in list(ledger.folder.segments.spans(wanted, False)):
                for stored in span.load():
                    if stored.shape.width == 1 and ledger.boot(stored.boot).device == device.id:
                        pairs = zip(stored.segment.times, *stored.segment.columns, strict=True)
                        held.update((stored.shape.sample, *pair) for pair in pairs)
    for shape, text, when, is_own in dated:
        if not (when and is_own and (shape.sample, when.times[0], text) in held):
            yield shape, text, when, is_own


def _enter(
    ledger: Ledger,
    device: Device,
    boot: Boot,
    number: int,
    reading: _Reading,
    mono_ms: int,
    arrived_ms: int,
) -> None:
    shape, text, when, _ = reading
    created = when.times[0] if when else arrived_ms
    ledger.enter(device, boot, number, [Accepted(shape, [0], [created], [[text]])], [mono_ms], when)
    if when:
        boot.last_ms, boot.clock = max(boot.last_ms or 0, created), when.clock
