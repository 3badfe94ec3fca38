"""Calibrating, discarding and describing a sensor, and taking that back."""

from ...oms.errors import NotFoundError, brief
from ...store import correcting
from ...store.opening import own_folder
from ...store.readings.corrections import (
    ALWAYS,
    AS_DECLARED,
    CALIBRATION,
    DESCRIPTION,
    DISCARD,
    Correction,
)
from ...store.readings.kinds import KINDS
from ...store.undo import undo
from .operation import API, SINCE, UNTIL, Call, Json, Operation, Refusal, choice, text
from .readings import ONE_SENSOR, one_sensor

_NOT_ON_A_HUB = "a sensor is corrected on its own gateway, and the hub then follows: ask there"
_ID_DIGITS = 10  # as `grainwire undo` lists them
_TERMS = {
    CALIBRATION: ("since", "until", "scale", "offset"),
    DISCARD: ("since", "until"),
    DESCRIPTION: ("kind", "valid"),
}


def _told(one: Correction) -> Json:
    assert one.grain
    return {
        "id": one.grain.address[:_ID_DIGITS],
        "time_ms": one.grain.time_ms,
        "action": one.action,
        "device": one.device or None,
        "observer_id": one.sensor,
        "channel": one.channel,
        "unit": one.unit,
        "since_ms": None if one.since == -ALWAYS else one.since,
        "until_ms": None if one.until == ALWAYS else one.until,
        "scale": f"{one.scale:f}",
        "offset": f"{one.offset:f}",
        "kind": one.kind,
        "valid": one.valid,
    }


def _in_force(call: Call) -> Json:
    with call.storage.database.snapshot():
        return {"corrections": list(map(_told, call.storage.corrections()))}


def _correct(call: Call) -> Json:
    folder, given = own_folder(call.storage, _NOT_ON_A_HUB), call.given
    action = given["action"]
    for name in (name for terms in _TERMS.values() for name in terms):
        if given[name] is not None and name not in _TERMS[action]:
            raise Refusal(400, f"a {action} takes no {name}, only {', '.join(_TERMS[action])}")
    sensor = one_sensor(call)
    if action == CALIBRATION:
        wanted = correcting.calibration(sensor, given["scale"], given["offset"])
    elif action == DISCARD:
        wanted = correcting.discarding()
    else:
        wanted = correcting.description(given["kind"], given["valid"])
    span = (given["since"], given["until"])
    made, covered = correcting.correct(folder, sensor, wanted, given["channel"], *span)
    return _told(made._replace(device=sensor.device or "")) | {"readings": covered}


def _undo(call: Call) -> Json:
    """Never an import, whose readings would be gone for good."""
    folder, given = own_folder(call.storage, _NOT_ON_A_HUB), call.given["id"]
    for one in _in_force(call)["corrections"]:
        if one["id"] == given:
            undo(folder, given)
            return dict(one)
    raise NotFoundError(f"no correction in force has the id {brief(given)}")


OPERATIONS = (
    Operation(
        "listCorrections",
        f"{API}/corrections",
        "The calibrations, discards and descriptions in force, oldest first",
        _in_force,
        "Corrections",
        quick=True,
    ),
    Operation(
        "correctSensor",
        f"{API}/corrections",
        "What `grainwire sensor calibrate`, `discard` and `edit` do",
        _correct,
        "Correction",
        (
            choice("action", "What to do", *_TERMS)._replace(required=True),
            *ONE_SENSOR,
            text("channel", "Only this one of its channels"),
            *(SINCE, UNTIL),
            text("scale", "A calibration multiplies each value by this"),
            text("offset", "And then adds this"),
            text("kind", f"For a description: {', '.join(KINDS)} or {AS_DECLARED}"),
            text("valid", f"For a description: LOW,HIGH, any or {AS_DECLARED}"),
        ),
        method="POST",
        writes=True,
    ),
    Operation(
        "undoCorrection",
        f"{API}/corrections/{{id}}/undo",
        "Take a correction back",
        _undo,
        "Correction",
        (text("id", "As it is listed", required=True),),
        method="POST",
        writes=True,
    ),
)
