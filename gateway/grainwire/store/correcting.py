"""Making a correction: it is checked against the sensor, and stored as one signed grain."""

from decimal import Decimal, InvalidOperation

from ..oms.errors import ArgumentError, NotFoundError, brief, nearest
from ..oms.grain import signed
from ..times import format_time, now_ms
from .filter import Filter
from .readings.corrections import (
    ALWAYS,
    AS_DECLARED,
    CALIBRATION,
    DESCRIPTION,
    DISCARD,
    MARK,
    NAMESPACE,
    NUMBER,
    Correction,
)
from .readings.kinds import ANGLE, KINDS, STATE, Valid, full_turn
from .readings.sensor import Sensor
from .stats import sensors_wanted
from .storage import Storage

_LONGEST_TERM = 200  # characters: a hub indexes no longer tag whole


def sensor_named(storage: Storage, name: str, unit: str | None = None) -> Sensor:
    """From DEVICE/SENSOR. A sensor of the host has no device."""
    if not (found := [one for one in storage.series.sensors() if one.name == name]):
        device, slash, observer_id = name.partition("/")
        if slash:
            sensors_wanted(storage, Filter(device, observer_id))
        known = (one.name for one in storage.series.sensors())
        raise NotFoundError(f"no sensor is named {brief(name)}{nearest(name, known)}")
    chosen = [one for one in found if unit in (None, one.unit)]
    if len(chosen) != 1:
        units = ", ".join(brief(one.unit) for one in found)
        raise ArgumentError(f"the readings of {name} are in {units}: say which with --unit")
    return chosen[0]


def calibration(sensor: Sensor, scale: str | None, offset: str | None) -> Correction:
    """A value becomes itself times the scale, plus the offset."""
    if scale is None and offset is None:
        raise ArgumentError("a calibration needs an offset, a scale or both")
    if sensor.kind == STATE:
        raise ArgumentError(f"{sensor.name} reports states, which cannot be calibrated")
    numbers = (_decimal("the scale", scale or "1"), _decimal("the offset", offset or "0"))
    if not numbers[0]:
        raise ArgumentError("a scale of 0 would make every value the same: discard them instead")
    turn = Decimal(360 if sensor.kind == ANGLE and full_turn(sensor.unit) == 360 else 0)
    return Correction(CALIBRATION, "", "", scale=numbers[0], offset=numbers[1], turn=turn)


def discarding() -> Correction:
    return Correction(DISCARD, "", "")


def description(kind: str | None, valid: str | None) -> Correction:
    """`valid` is LOW,HIGH, where an end may be empty; or `any`; or, as the kind may, `declared`."""
    if kind is None and valid is None:
        raise ArgumentError("say what the sensor is: give its kind, its valid range or both")
    if kind not in (None, AS_DECLARED, *KINDS):
        raise ArgumentError(f"{brief(kind)} is not one of the kinds {', '.join(KINDS)}")
    if valid not in (None, AS_DECLARED):
        ends = Valid.of(".." if valid == "any" else str(valid).replace(",", ".."))
        if ends is None:
            raise ArgumentError(
                f"{brief(valid)} is not a range: write the lowest and the highest value, as -55,84"
            )
        valid = str(ends)
    return Correction(DESCRIPTION, "", "", kind=kind, valid=valid)


def correct(
    storage: Storage,
    sensor: Sensor,
    correction: Correction,
    channel: str | None = None,
    since_ms: int | None = None,
    until_ms: int | None = None,
) -> tuple[Correction, int]:
    """Returns it as it is stored, and how many readings it covers so far."""
    if channel is not None and channel not in sensor.channels:
        known = nearest(channel, filter(None, sensor.channels))
        raise NotFoundError(f"{sensor.name} has no channel {brief(channel)}{known}")
    if channel and correction.kind:
        raise ArgumentError("a kind is of the whole sensor: leave out the channel")
    since = -ALWAYS if since_ms is None else since_ms
    until = ALWAYS if until_ms is None else until_ms
    if since >= until:
        raise ArgumentError(f"the span {_span(since, until)} is empty: it must end after it starts")
    with storage.writing.transaction():
        covered = _count(storage, sensor, since, until)
        if not covered and until <= now_ms():
            hint = _around(storage, sensor, until)
            raise NotFoundError(f"{sensor.name} has no readings {_span(since, until)}{hint}")
        devices = storage.devices.bearing(sensor.device) if sensor.device else []
        device = min(devices, key=lambda one: one.imported).id.hex() if devices else ""
        correction = correction._replace(device=device, sensor=sensor.observer_id, channel=channel)
        unit = sensor.unit if correction.action == CALIBRATION or correction.valid else None
        correction = correction._replace(unit=unit, since=since, until=until)
        if max(map(len, correction.tags())) > _LONGEST_TERM:
            raise ArgumentError(f"the names of {brief(sensor.name)} are too long for a correction")
        # Of two, the later counts, even if the clock has gone back.
        earlier = (one.grain.time_ms + 1 for one in storage.corrections() if one.grain)
        key = storage.keys.gateway
        fields = {"type": "fact", "namespace": NAMESPACE, "subject": sensor.name, "relation": MARK}
        fields |= {"object": _in_words(correction), "author_did": key.did}
        grain = signed(
            fields
            | {"confidence": 1.0, "source_type": "user_explicit"}
            | {"structural_tags": correction.tags(), "created_at": max([now_ms(), *earlier])},
            key,
        )
        storage.writing.put(grain)
    return correction._replace(grain=grain), covered


def _in_words(one: Correction) -> str:
    if one.action == DESCRIPTION:
        said = [f"kind {one.kind}"] if one.kind else []
        said += [f"valid {'any' if one.valid == '..' else one.valid}"] if one.valid else []
        what = ", ".join(said)
    else:
        terms = [f"times {one.scale:f}"] * (one.scale != 1) + [f"{one.offset:+f}"] * bool(
            one.offset
        )
        done = "discarded" if one.action == DISCARD else f"calibrated {' '.join(terms) or '+0'}"
        what = f"{done} {_span(one.since, one.until)}"
    return f"channel {one.channel} {what}" if one.channel else what


def _span(since: int, until: int) -> str:
    start = "from the start" if since <= 0 else f"from {format_time(min(since, 2**47))}"
    return f"{start} on" if until >= 2**47 else f"{start} until {format_time(max(until, 0))}"


def _count(storage: Storage, sensor: Sensor, since: int, until: int) -> int:
    wanted = Filter(sensor.device, sensor.observer_id, since_ms=since, until_ms=until)
    rolled_up = storage.source.rolled_up(sensor, sensor.channels[0], since, until)
    return storage.queries.count(wanted) + sum(
        h.tally.size if h.tally else h.size for h in rolled_up
    )


def _around(storage: Storage, sensor: Sensor, time_ms: int) -> str:
    series = storage.raw_series
    near = [
        next(iter(series.readings(sensor, None, time_ms, newest=True)), None),
        next(iter(series.readings(sensor, time_ms)), None),
    ]
    times = sorted((one.time_ms for one in near if one), key=lambda time: abs(time - time_ms))
    return f"; the nearest is at {format_time(times[0])}" if times else ""


def _decimal(what: str, text: str) -> Decimal:
    try:
        number = Decimal(text)
        if abs(number.adjusted()) < 30 and NUMBER.fullmatch(f"{number:f}") and "_" not in text:
            return number
    except InvalidOperation:
        pass
    raise ArgumentError(f"{what} is a number such as -1.5, not {brief(text)}")
