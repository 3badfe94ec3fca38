"""What a program offers to its gateway: settings, commands, and what to do if it falls silent."""

import json
from binascii import crc32
from struct import pack, unpack

from ._kept import checked, read_record, write_record
from ._runtime import borrow, const, own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ._orders import Orders

    Terms = dict[str, Any]  # a type, and perhaps bounds

_MAX_DECLARED = const(32)  # of each kind
_MAX_NAME = const(32)
_MAX_TEXT = const(200)
_SPARE = const(1024)  # of CircuitPython's `nvm`, for each record; places count from its end
_TYPES = {"bool": "true or false", "int": "a whole number", "float": "a number", "str": "text"}
_LINK_SETTINGS = "wifi wifi_password link key user password pin ca"


class Setting:
    """What `Node.setting` returns. It holds a value of the default's type."""

    def __init__(self, value: "Any", terms: "Terms") -> None:
        self.value = value
        self._terms = terms


class Declared:
    def __init__(self, orders: "Orders") -> None:
        self._orders = orders
        self._path = orders.node._stem + ".settings"
        self._values: dict[str, Any] | None = None  # as they are in flash
        self.settings: dict[str, Setting] = {}
        self.commands: dict[str, tuple[Any, dict[str, Terms]]] = {}
        self._silences: list[list[Any]] = []  # span, function, start, the contact it last ran for

    def setting(self, name: str, default: "Any", low: "Any", high: "Any") -> Setting:
        _check_name(name, self.settings)
        if name in _LINK_SETTINGS.split():
            raise ValueError(name + " belongs to the board's link: give the setting another name")
        terms = _terms(name, type(default), low, high)
        terms["default"] = _fitted(name, terms, default)
        setting = self.settings.get(name) or Setting(default, terms)
        setting._terms = terms
        kept = self._kept().get(name)
        try:
            setting.value = _fitted(name, terms, kept)
        except ValueError:  # there is none, or it was for another program
            setting.value = terms["default"]
        self.settings[name] = setting
        self._orders.announce()
        return setting

    def command(self, name: str, arguments: "dict[str, Any]") -> "Callable[[Any], Any]":
        _check_name(name, self.commands)
        declared: dict[str, Terms] = {}
        for argument, kind in arguments.items():
            _check_name(argument, declared)
            low = high = None
            if type(kind) is tuple and len(kind) == 2:
                low, high = kind
                kind = float if float in (type(low), type(high)) else int
            declared[argument] = _terms(argument, kind, low, high)

        def declare(function: "Any") -> "Any":
            self.commands[name] = (function, declared)
            self._orders.announce()
            return function

        return declare

    def on_silence(self, seconds: float) -> "Callable[[Any], Any]":
        if type(seconds) not in (int, float) or not 1 <= seconds <= 86400:
            raise ValueError("on_silence takes 1 to 86400 seconds")
        span_ms = int(1000 * seconds)
        session = self._orders.session

        def declare(function: "Any") -> "Any":
            self._silences.append([span_ms, function, self._orders.uptime(), None])
            session.heartbeat_ms = min(session.heartbeat_ms, span_ms // 3)
            return function

        return declare

    def check_silence(self, has_crashed: bool = False) -> None:
        for silence in self._silences:
            span_ms, function, declared_at, ran_for = silence
            heard_at = self._orders.session.heard_at
            is_due = has_crashed or self._orders.uptime() - max(heard_at, declared_at) >= span_ms
            if is_due and ran_for != heard_at:
                silence[3] = heard_at
                function()

    def describe(self) -> "dict[str, Any]":
        settings = {name: dict(one._terms, value=one.value) for name, one in self.settings.items()}
        commands = {name: one[1] for name, one in self.commands.items()}
        return {"settings": settings, "commands": commands}

    def function(self, name: str, arguments: "dict[str, Any]") -> "Any":
        """A command's function, once the arguments have been found to fit it."""
        if name not in self.commands or "stopped" in self._orders.facts:
            raise ValueError("the running program has no command " + name)
        function, declared = self.commands[name]
        for argument in arguments if declared else ():
            if argument not in declared:
                raise ValueError(name + " has no argument " + argument)
            arguments[argument] = _fitted(argument, declared[argument], arguments[argument])
        return function

    def change(self, wanted: "dict[str, Any]") -> None:
        """All of them or none. A program that has crashed, perhaps of a setting, declares none."""
        for name in wanted:
            if name in self.settings:
                wanted[name] = _fitted(name, self.settings[name]._terms, wanted[name])
            elif "stopped" not in self._orders.facts:
                raise ValueError("the running program has no setting " + name)
        values = dict(self._kept())
        values.update(wanted)
        if values != self._values:
            keep(self._path, {"version": 1, "values": values}, 1)
            self._values = values
        for name in wanted:
            if name in self.settings:
                self.settings[name].value = wanted[name]
        self._orders.announce()

    def _kept(self) -> "dict[str, Any]":
        if self._values is None:
            self._values = read_kept(self._path, 1).get("values", {})
        return self._values


def read_kept(path: str, place: int) -> "dict[str, Any]":
    return _read_spare(place) or read_record(path)


def keep(path: str, record: "dict[str, Any]", place: int) -> None:
    try:
        write_record(path, record)
    except OSError as error:
        if not _write_spare(json.dumps(record).encode(), place):
            raise ValueError("the board cannot write to its flash: " + str(error))
    else:
        if _read_spare(place):
            _write_spare(b"", place)


def _check_name(name: str, others: "dict[str, Any]") -> None:
    letters = "abcdefghijklmnopqrstuvwxyz_0123456789-"
    if not (
        type(name) is str
        and 0 < len(name) <= _MAX_NAME
        and name[0] != "-"
        and all(letter in letters for letter in name.lower())
    ):
        raise ValueError("a name is 1 to 32 letters, digits, _ and -, not " + repr(name))
    if len(others) == _MAX_DECLARED and name not in others:
        raise ValueError("a node has at most 32 settings, 32 commands, and 32 arguments to each")


def _terms(name: str, kind: "Any", low: "Any", high: "Any") -> "Terms":
    if kind not in (bool, int, float, str):
        raise ValueError(name + " must be a bool, an int, a float or a str")
    terms = {"type": kind.__name__}
    for end, bound in (("low", low), ("high", high)):
        if bound is not None:
            if kind in (bool, str) or type(bound) not in (int, float) or bound - bound:
                raise ValueError(name + ": low and high are finite numbers, for a number")
            terms[end] = bound
    return terms


def _fitted(name: str, terms: "Terms", value: "Any") -> "Any":
    kind = terms["type"]
    if kind == "float" and type(value) is int:
        value = float(value)
    if type(value).__name__ != kind or (kind == "float" and value - value):
        raise ValueError(name + " must be " + _TYPES[kind])
    if kind == "str" and len(value) > _MAX_TEXT:
        raise ValueError(name + " has at most 200 characters")
    if "low" in terms and value < terms["low"]:
        raise ValueError(name + " must be at least " + str(terms["low"]))
    if "high" in terms and value > terms["high"]:
        raise ValueError(name + " must be at most " + str(terms["high"]))
    return value


def _read_spare(place: int) -> "dict[str, Any]":
    cells = borrow(own("power")).spare_flash()
    if not cells or len(cells) < place * _SPARE:
        return {}
    at = len(cells) - place * _SPARE
    data = bytes(cells[at : at + _SPARE])
    size, checksum = unpack(">HI", data[:6])
    data = data[6 : 6 + size]
    return checked(json.loads(data), "nvm") if size and crc32(data) == checksum else {}


def _write_spare(data: bytes, place: int) -> bool:
    cells = borrow(own("power")).spare_flash()
    data = pack(">HI", len(data), crc32(data)) + data
    if not cells or len(data) > _SPARE or len(cells) < place * _SPARE:
        return False
    at = len(cells) - place * _SPARE
    cells[at : at + len(data)] = data
    return True
