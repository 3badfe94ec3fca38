"""Rules' limits on their way down to the boards, and how far each has come.

A board's description names the sensors that have an `on_breach`, and lists the limits that it
holds. It gives one up only when this store shows that its rule has ended. So a store that has gone
back to before a rule, or has lost it, loosens nothing.
"""

import logging
import math
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from ..ingest.foreign.source import is_board
from ..ingest.frames import declared_state
from ..ingest.verification import decimal_text, define
from ..store.criteria import Criterion, exact, is_within_arc
from ..store.devices import Device
from ..store.limits import Gauge, Limits, rules_that_bind
from ..store.readings.corrections import Correction
from ..store.readings.sensor import Sensor, sensor_of
from ..store.sqlite.folder import DataFolder
from ..store.storage import Storage
from ..times import now_ms
from .declarations import read_description
from .jobs import Job, Rank, RefusedError, Steps, as_request, asked
from .messages import Kind

Entry = dict[str, Any]  # a limit as a board holds it: `docs/reference/protocol.md` has the fields

HELD, WAITING, UNKEPT = "held", "on its way", "held until a reset"
NOT_ON_A_BOARD, NO_SENSOR, REFUSED = "gateway only", "no sensor", "refused"
_PLACES = 18  # a board compares so many decimals
_RULE_DIGITS = 16
_FAR = Decimal(10**60)  # beyond any reading, and short enough to send

_log = logging.getLogger(__name__)


class _End(NamedTuple):
    at: Fraction
    is_open: bool = False


def _fraction(number: object) -> Fraction:
    value = exact(number) or Decimal(0)
    return Fraction(max(-_FAR, min(value, _FAR)) if value.copy_abs() > 1 / _FAR else 0)


def _text(finest: int) -> str:
    return decimal_text(finest, _PLACES).rstrip("0").rstrip(".")


def _span(
    lows: list[_End], highs: list[_End], turn: Fraction, calibration: Correction | None
) -> Entry:
    """From corrected values back to those that the sensor reads, with both ends included."""
    if calibration and calibration.turn and not turn:
        turn = Fraction(calibration.turn)
        lows, highs = [*lows, _End(Fraction(0))], [*highs, _End(turn, True)]
    scale = Fraction(calibration.scale if calibration else 1) or Fraction(1 / _FAR)
    offset = Fraction(calibration.offset if calibration else 0)
    lows, highs = (
        [_End((end.at - offset) / scale * 10**_PLACES, end.is_open) for end in ends]
        for ends in ((lows, highs) if scale > 0 else (highs, lows))
    )
    span = {
        "low": max(
            (math.floor(e.at) + 1 if e.is_open else math.ceil(e.at) for e in lows), default=None
        ),
        "high": min(
            (math.ceil(e.at) - 1 if e.is_open else math.floor(e.at) for e in highs), default=None
        ),
        "turn": round(turn / abs(scale) * 10**_PLACES) or None,
    }
    return {name: _text(value) for name, value in span.items() if value is not None}


def _ends(criteria: list[Criterion], side: str) -> list[_End]:
    own = (one for one in criteria if one.operator in (side, f"{side}e", "eq", "neq"))
    return [_End(_fraction(one.threshold), one.operator == side) for one in own]


def _tests(gauge: Gauge, calibration: Correction | None) -> Iterator[Entry]:
    criteria, ranging, turn = list(gauge.limit.criteria), [], Fraction(0)
    for one in criteria:
        forbids = {"not": True} if one.operator == "neq" else {}
        if exact(one.threshold) is None:
            yield {"text": one.threshold, **forbids}
        elif forbids:
            yield _span(_ends([one], "gt"), _ends([one], "lt"), turn, calibration) | forbids
        else:
            ranging.append(one)
    lows, highs = _ends(ranging, "gt"), _ends(ranging, "lt")
    if gauge.turn and is_within_arc(criteria, 0, gauge.turn) is not None:
        turn = _fraction(gauge.turn)
        highs = [end._replace(at=end.at + turn * (end.at < lows[0].at)) for end in highs]
    if ranging:
        yield _span(lows, highs, turn, calibration)


def entries_of(gauge: Gauge) -> list[Entry]:
    """Those of a calibration that came after the rule are marked, since they may go again."""
    names = {"sensor": gauge.sensor.observer_id, "channel": gauge.channel}
    names["rule"] = (gauge.limit.rule or "")[:_RULE_DIGITS]
    first = list(_tests(gauge, gauge.first))
    later = [test for test in _tests(gauge, gauge.course.at(now_ms())) if test not in first]
    return [names | test for test in first] + [names | test | {"later": True} for test in later]


def _guarded(device: Device, description: dict[str, Any]) -> list[Sensor]:
    shapes = (define(bytes.fromhex(one)).shape for one in description.get("guarded", ()))
    return [sensor_of(device.name, shape) for shape in shapes if shape]


def _has_ended(folder: DataFolder, rule: str, is_clock_sure: bool) -> bool:
    """One that ends with its time needs a trusted clock."""
    address = folder.queries.whole_address(rule)
    if (row := folder.grains.find(address) if address else None) is None:
        return False
    binding = (one.id for one in rules_that_bind(folder, now_ms()))
    return bool(row.state.system_valid_to) or (is_clock_sure and row.id not in binding)


def due(
    folder: DataFolder,
    limits: Limits,
    device: Device,
    description: dict[str, Any],
    is_clock_sure: bool,
) -> list[Entry] | None:
    """All that a board is to hold, or None if it does."""
    held, wanted = description.get("limits", []), []
    for sensor in _guarded(device, description):
        for gauge in limits.gauges(limits.in_force, sensor, device):
            wanted += [entry for entry in entries_of(gauge) if entry not in wanted]
    others = [entry for entry in held if entry not in wanted and not entry.get("later")]
    wanted += [entry for entry in others if not _has_ended(folder, entry["rule"], is_clock_sure)]
    is_held = len(held) == len(wanted) and all(entry in held for entry in wanted)
    return None if is_held else wanted


class Limiting(Job):
    """It goes by what the board says now, since the stored description may be an old one."""

    rank = Rank.LIMITS

    def __init__(
        self, folder: DataFolder, limits: Limits, device: Device, is_clock_sure: bool
    ) -> None:
        self._folder, self._limits, self._device = folder, limits, device
        self._is_clock_sure = is_clock_sure

    def steps(self) -> Steps[None]:
        try:
            description = read_description((yield from asked(Kind.DESCRIBE)))
            with self._folder.database.snapshot():
                self._limits.refresh()
                given = (self._limits, self._device, description, self._is_clock_sure)
                wanted = due(self._folder, *given)
            if wanted is not None:
                yield from asked(Kind.LIMIT, wanted)
        except RefusedError as error:
            _log.warning("%s did not take its limits: %a", self._device.name, str(error))


def list_limits(storage: Storage) -> list[dict[str, Any]]:
    """Each limit on each channel, and whether its board holds it. A hub cannot tell."""
    if not isinstance(storage, DataFolder):
        return []
    with storage.database.snapshot():
        (limits := Limits(storage)).refresh()
        sensors = storage.series.sensors()
        rows = [
            _row(gauge, NOT_ON_A_BOARD, "it is the host's")
            for sensor in sensors
            if not sensor.device
            for gauge in limits.gauges(limits.in_force, sensor, None)
        ]
        for device in storage.devices.all():
            if device.revoked_ms is None and not device.imported:
                own = [sensor for sensor in sensors if sensor.device == device.name]
                rows += _rows_of(storage, limits, device, own)
    placed = {(row["rule"], row["limit"]) for row in rows}
    idle = [one for one in limits.in_force if (one.rule, str(one)) not in placed]
    why = "no sensor that fits it has reported"
    return rows + [_fields(one.rule, str(one), None, None, "", NO_SENSOR, why) for one in idle]


def _rows_of(
    folder: DataFolder, limits: Limits, device: Device, sensors: list[Sensor]
) -> Iterator[dict[str, Any]]:
    description = folder.boards.description(device.id) or {}
    guarded, held = _guarded(device, description), description.get("limits", [])
    state = (UNKEPT, description["unkept"]) if "unkept" in description else (HELD, None)
    waiting: tuple[str, str | None] = (WAITING, None)
    try:
        as_request(Kind.LIMIT, due(folder, limits, device, description, False))
    except RefusedError as error:
        waiting = (REFUSED, f"its limits are too many: {error}")
    shown = []
    for sensor in {one.observer_id: one for one in sensors + guarded}.values():
        for gauge in limits.gauges(limits.in_force, sensor, device):
            shown += (entries := entries_of(gauge))
            if sensor not in guarded:
                yield _row(gauge, NOT_ON_A_BOARD, _why_not(folder, device, description))
            else:
                yield _row(gauge, *(state if all(one in held for one in entries) else waiting))
    for one in (entry for entry in held if entry not in shown):
        ends = f"{one.get('low', '')}..{one.get('high', '')}"
        limit = "not " * ("not" in one) + one.get("text", ends)
        why = "the board holds this besides, in the sensor's own numbers"
        yield _fields(one["rule"], limit, device.name, one["sensor"], one["channel"], HELD, why)


def _why_not(folder: DataFolder, device: Device, description: dict[str, Any]) -> str:
    if not is_board(device):
        return "its device does not run grainlet"
    boot = folder.boots.latest(device.id)
    if boot and boot.health and declared_state(boot.health) is None:
        return "its board runs an earlier grainlet, which takes no limits: flash it by cable"
    if "stopped" in description:
        return "its board's program has crashed"
    return "its board's program gives this sensor no on_breach"


def _row(gauge: Gauge, state: str, why: str | None) -> dict[str, Any]:
    place = (gauge.sensor.device, gauge.sensor.observer_id, gauge.channel)
    return _fields(gauge.limit.rule, str(gauge.limit), *place, state, why)


def _fields(*values: str | None) -> dict[str, Any]:
    names = ("rule", "limit", "device", "sensor", "channel", "state", "why")
    return {name: value or None for name, value in zip(names, values, strict=True)}
