"""What a board says that it offers, and whether a request fits that."""

import math
import re
from collections.abc import Mapping
from typing import Any

from ..ingest.foreign.source import is_board
from ..ingest.frames import declared_state
from ..oms.errors import GrainwireError, brief
from ..store.devices import Device
from ..store.sqlite.folder import DataFolder
from .jobs import RefusedError

Terms = dict[str, Any]  # a type, and perhaps bounds

NOTHING: dict[str, Any] = {"settings": {}, "commands": {}}
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,31}")
_RULE = re.compile(r"[0-9a-f]{16}")
_TYPES = {"bool": "true or false", "int": "a whole number", "float": "a number", "str": "text"}
_MAX_DECLARED = 32
MAX_TEXT = 200
_MAX_WHOLE = 2**63


def read_description(said: Any) -> dict[str, Any]:
    """Only what is known and well formed gets any further, since names become topics."""
    try:
        description = {
            "settings": {name: _setting(one) for name, one in _named(said["settings"])},
            "commands": {
                name: {argument: _terms(terms) for argument, terms in _named(arguments)}
                for name, arguments in _named(said["commands"])
            },
        }
        facts: dict[str, Any] = {"stopped": str(said["stopped"])} if "stopped" in said else {}
        if "update" in said:
            facts["update"] = {
                name: str(said["update"][name]) for name in ("id", "phase", "reason")
            }
        if "guarded" in said:
            facts["guarded"] = [bytes.fromhex(one).hex() for one in said["guarded"]]
            facts["limits"] = list(map(_limit, said["limits"]))
            facts |= {"unkept": str(said["unkept"])} if "unkept" in said else {}
    except (KeyError, TypeError, ValueError, AttributeError):
        raise RefusedError("its description cannot be read") from None
    return description | facts


def _named(declared: Any) -> list[tuple[str, Any]]:
    if len(declared) > _MAX_DECLARED or not all(map(_NAME.fullmatch, declared)):
        raise ValueError
    return sorted(declared.items())


def _terms(said: Any) -> Terms:
    bounds = {end: said[end] for end in ("low", "high") if end in said}
    is_number = said["type"] in ("int", "float")
    if said["type"] not in _TYPES or not all(is_number and _is_number(b) for b in bounds.values()):
        raise ValueError
    return {"type": said["type"], **bounds}


def _setting(said: Any) -> Terms:
    values = {name: said[name] for name in ("default", "value")}
    if not all(isinstance(value, int | float | str) for value in values.values()):
        raise ValueError
    return _terms(said) | values


def _limit(said: Any) -> dict[str, Any]:
    texts = {name: said[name] for name in ("rule", "sensor", "channel")}
    texts |= {name: said[name] for name in ("low", "high", "turn", "text") if name in said}
    if not (all(isinstance(one, str) for one in texts.values()) and _RULE.fullmatch(said["rule"])):
        raise ValueError
    return texts | {name: True for name in ("not", "later") if said.get(name)}


def _is_number(value: object) -> bool:
    if type(value) is int:
        return abs(value) < _MAX_WHOLE
    return type(value) is float and math.isfinite(value)


def fitted(name: str, terms: Terms, value: Any) -> Any:
    """The value as the board takes it. 5.0 is a whole number, and 5 is a number."""
    kind = terms["type"]
    if _is_number(value) and (kind == "float" or (kind == "int" and value % 1 == 0)):
        value = float(value) if kind == "float" else int(value)
    if type(value).__name__ != kind or (kind in ("int", "float") and not _is_number(value)):
        raise GrainwireError(f"{name} must be {_TYPES[kind]}, not {brief(value)}")
    if kind == "str" and len(value) > MAX_TEXT:
        raise GrainwireError(f"{name} has at most {MAX_TEXT} characters")
    if not terms.get("low", value) <= value <= terms.get("high", value):
        raise GrainwireError(f"{name} must be {in_words(terms)}, not {value}")
    return value


def in_words(terms: Terms) -> str:
    low, high = terms.get("low"), terms.get("high")
    if low is not None and high is not None:
        return f"{_TYPES[terms['type']]} from {low} to {high}"
    bound = f" of at least {low}" if low is not None else f" of at most {high}"
    return _TYPES[terms["type"]] + ("" if low is high else bound)


def arguments_in_words(arguments: Mapping[str, Terms]) -> str:
    return "; ".join(f"{name}: {in_words(terms)}" for name, terms in arguments.items())


def fitted_arguments(
    device: Device, description: Mapping[str, Any], command: str, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """A command that declares no argument takes any."""
    if "stopped" in description:
        raise GrainwireError(
            f"the program of {device.name} has crashed:"
            f" `grainwire device log {device.name}` says why"
        )
    declared = one_of(description["commands"], command, f"{device.name} has no command")
    if not declared:
        return dict(arguments)
    return {
        name: fitted(name, one_of(declared, name, f"{command} has no argument"), value)
        for name, value in arguments.items()
    }


def one_of(declared: Mapping[str, Any], name: str, lack: str) -> Any:
    if name not in declared:
        raise GrainwireError(f"{lack} {brief(name)}: it has {', '.join(declared) or 'none'}")
    return declared[name]


def check_names(*names: object) -> None:
    for name in names:
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise GrainwireError(f"a name is 1 to 32 letters, digits, _ and -, not {brief(name)}")


def listening_device(folder: DataFolder, name: str, health: bytes | None = None) -> Device:
    """The device of this name, unless it cannot take orders. `health` is from its last frame."""
    device = folder.devices.named(name)
    if not is_board(device):
        what = "a plain device" if device.plain else "another maker's device"
        raise GrainwireError(f"{name} is {what}, which only sends")
    if health is None and (boot := folder.boots.latest(device.id)):
        health = boot.health
    if health and declared_state(health) is None:
        raise GrainwireError(
            f"{name} runs an earlier grainlet, which only sends: flash it once by cable,"
            f" with `grainwire flash {name}`"
        )
    return device
