"""From a foreign device's message to its values: which they are, their names, units and times."""

import json
import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime, timezone
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from ...oms.errors import ArgumentError, GrainError, brief
from ...oms.grain import encode
from ...oms.shape import Shape, split
from ...times import parse_time, parse_zone
from . import lines, makers
from .source import HTTP, LINES, TOPIC, Entity, Source

MAX_BYTES = 65_536  # of a message; a plug's or a bridge's has a few hundred
MAX_SENSORS = 200  # of a device, so that keys which keep changing cannot flood the store's lists
MAX_NAME = 100  # bytes of a name or a unit, so that a grain keeps within its 512
_STATES = {"on": "1", "true": "1", "open": "1", "off": "0", "false": "0", "closed": "0"}
_NO_VALUES = frozenset(("", "nan", "inf", "-inf", "ovf", "none", "null", "unknown", "unavailable"))
_NUMBER = re.compile(rf"(?=.{{1,40}}$)(?!.*[eE][-+]?\d{{3}}){lines.NUMBER}")
_POSTED_TIMES = ("time", "time_ms", "timestamp", "timestamp_ms", "ts")
_OUR_OWN = re.compile(r'"content_address": "[0-9a-f]{64}"|^\{"(?:alert|rule)": "[^\n]*"event": "')
_ZONELESS = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+)?")
_QUARTER_MS, _SLACK_MS, _WIDEST_ZONE = 900_000, 10_000, 56  # zones are whole quarters of an hour


class Message(NamedTuple):
    payload: bytes
    topic: str = ""  # for a printed line, the labels that came before it, with tabs between
    is_retained: bool = False


class Sensor(NamedTuple):
    name: str
    type: str
    unit: str
    kind: str


class Value(NamedTuple):
    sensor: Sensor
    text: str
    time_ms: int | None = None  # as the device gave it


class NothingChosenError(GrainError):
    """A sound message, with none of the fields that were asked for."""


def refusal(reason: str, cause: str | None = None) -> GrainError:
    return GrainError("ERR_SCHEMA", reason, cause)


def as_text(value: Any) -> str:
    """Of a value in JSON. Numbers are text already, so that they are kept as they were written."""
    return value.strip() if isinstance(value, str) else json.dumps(value)


@lru_cache(maxsize=4096)
def shape_for(sensor: Sensor, timed_by: str) -> Shape:
    tags = ["made:gateway", f"time:{timed_by}", *([f"kind:{sensor.kind}"] if sensor.kind else [])]
    fields = {"type": "observation", "relation": "mg:perceives", "object": "", "confidence": 1.0}
    fields |= {"observer_id": sensor.name, "observer_type": sensor.type, "structural_tags": tags}
    fields |= {"context": {"unit": sensor.unit}} if sensor.unit else {}
    return split(encode(fields | {"namespace": "shared", "created_at": 0}))[0]


def values_in(message: Message, source: Source, arrived_ms: int) -> list[Value]:
    """All or nothing: it raises GrainError for a message that belongs in the quarantine."""
    if len(message.payload) > MAX_BYTES:
        raise refusal(f"it is too large: {len(message.payload):,} bytes, of {MAX_BYTES:,} at most")
    try:
        text = message.payload.decode("utf-8-sig").strip()
        values = _read(text, message, source, arrived_ms)
    except UnicodeDecodeError:
        hint = ": is the port's speed right?" if source.way == LINES else ""
        raise refusal(f"it is not text in UTF-8{hint}") from None
    except json.JSONDecodeError as error:
        raise refusal(f"it is not valid JSON: {error}") from None
    except RecursionError:
        raise refusal("its JSON is nested too deeply") from None
    seen = set()
    for sensor, _, time_ms in values:
        if (key := (sensor.name, time_ms)) in seen:
            raise refusal(f"it has two values of {brief(sensor.name)} for one time")
        seen.add(key)
    return values


def _read(text: str, message: Message, source: Source, arrived_ms: int) -> list[Value]:
    topic = message.topic if source.way == TOPIC else ""
    entities = [entity for entity in source.entities if entity.topic == topic]
    if source.way == TOPIC and _is_chatter(text, topic, source, entities):
        return []
    if text.startswith(("{", "[")):
        documents = _documents(text, bool(entities))
    elif entities:
        documents = [text]
    elif topic and not re.search("[:=]", text):
        documents = [lines.bare_value(text)]
    else:
        labels = message.topic.split("\t") if source.way == LINES and message.topic else []
        documents = [_printed(line.strip(), labels) for line in text.splitlines() if line.strip()]
    values, left_out = [], []
    for document in documents:
        leaves = list(_leaves(makers.unwrapped(document)))
        time_ms = _time_in(leaves, source, arrived_ms)
        found = _announced(document, entities) if entities else _met(leaves, topic, source)
        for sensor, given, is_wanted in found:
            named = _as_chosen(sensor, source, is_wanted)
            if named is None or given.lower() in _NO_VALUES:
                left_out.append((sensor.name, given, False))
            elif _NUMBER.fullmatch(given):
                values.append(Value(_checked(named), given, time_ms))
            elif state := _STATES.get(given.lower()):
                values.append(Value(_checked(named._replace(kind="state")), state, time_ms))
            else:
                is_words = bool(entities) and not (sensor.unit or sensor.kind)  # and rightly so
                left_out.append((sensor.name, given, not is_words))
    if not values:
        _explain(left_out, source, bool(entities))
    return values


def _is_chatter(text: str, topic: str, source: Source, entities: list[Entity]) -> bool:
    """An empty message only clears a retained one. Our own outlets' must never come back in."""
    if not text or _OUR_OWN.search(text):
        return True
    if source.entities:
        return not entities
    is_greeting = text.lower() in ("online", "offline")
    return is_greeting or (topic not in source.topics and bool(makers.CHATTER.search(topic)))


def _explain(left_out: list[tuple[str, str, bool]], source: Source, is_announced: bool) -> None:
    """Why a message gave no value. It is no fault that a sensor has none just now."""
    for name, given, is_fault in left_out:
        if is_fault:
            raise refusal(
                f"it has no number and no on or off: {brief(name)} is {brief(given)}", "fields"
            )
    if source.fields and left_out and all(not _chosen(name, source) for name, *_ in left_out):
        names = ", ".join(name for name, *_ in left_out)
        raise NothingChosenError(
            "ERR_SCHEMA", f"it has no chosen field, only {brief(names)}", "fields"
        )
    if not is_announced and not any(given.lower() in _NO_VALUES for _, given, _ in left_out):
        raise NothingChosenError("ERR_SCHEMA", "it has no number and no on or off", "fields")


def _documents(text: str, as_it_is: bool) -> list[Any]:
    """A list of objects, perhaps under `readings`, has one for each time."""
    document = json.loads(text, parse_float=str, parse_int=str, parse_constant=lambda _: None)
    listed = document.get("readings") if isinstance(document, dict) else document
    if isinstance(listed, list) and all(isinstance(one, dict) for one in listed) and not as_it_is:
        return listed
    return [document]


def _printed(line: str, labels: list[str]) -> dict[str, Any]:
    document = {}
    for name, value, unit in lines.parts_of(line, labels):
        if name in document:
            raise refusal(f"it has two values of {brief(name)} for one time")
        document[name] = {"value": value, "unit": unit}
    return document


class _Leaf(NamedTuple):
    path: str
    text: str
    unit: str
    around: dict[str, Any]  # the object that holds its own object, where Tasmota has the units


def _leaves(node: Any, path: str = "", around: Any = None, own: Any = None) -> Iterator[_Leaf]:
    """An object with a `value` stands for that value, and may name its `sensor` and `unit`."""
    if isinstance(node, list):
        for place, inner in enumerate(node):
            yield from _leaves(inner, _joined(path, str(place)), around, own)
    elif isinstance(node, dict):
        for key, inner in node.items():
            if key == "value" and not isinstance(inner, dict | list):
                name, unit = (as_text(node.get(part) or "") for part in ("sensor", "unit"))
                yield _Leaf(_joined(path, name), as_text(inner), unit, {})
            elif not (key in ("sensor", "unit") and "value" in node):
                yield from _leaves(inner, _joined(path, key), own, node)
    else:
        yield _Leaf(path, as_text(node), "", around or {})


def _joined(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _met(leaves: list[_Leaf], topic: str, source: Source) -> Iterator[tuple[Sensor, str, bool]]:
    """Each value under the name that its topic and keys give it, and if it is wanted unasked."""
    for path, text, unit, around in leaves:
        if source.time and _matches(path, source.time):
            continue
        name = _joined(_stem(topic, source.topics, not path), path).replace("/", ".") or "value"
        known_type, known_unit, kind = makers.meaning(topic, path, around)
        word = next((part for part in reversed(name.split(".")) if not part.isdigit()), name)
        sensor = Sensor(name, known_type or word.lower(), unit or known_unit, kind)
        yield sensor, text, not makers.NO_SENSORS.search(path)


@lru_cache(maxsize=4096)
def _stem(topic: str, filters: tuple[str, ...], is_bare: bool) -> str:
    """The levels that tell this topic from the device's others. A bare value needs at least one."""
    levels, patterns = topic.split("/"), [one.split("/") for one in filters]
    varying = [
        level
        for place, level in enumerate(levels)
        if any(pattern[place : place + 1] != [level] for pattern in patterns)
    ]
    telling = [level for level in varying if level not in makers.FILLERS]
    if is_bare and not telling:
        named = [level for level in levels if level not in makers.FILLERS] or levels
        telling = varying[-1:] or named[-2 if named[-1].isdigit() else -1 :]
    return _joined(*telling)


def _announced(document: Any, entities: list[Entity]) -> Iterator[tuple[Sensor, str, bool]]:
    for entity in entities:
        node = document
        for key in entity.path:
            inner = {str(n): one for n, one in enumerate(node)} if isinstance(node, list) else node
            node = inner.get(key) if isinstance(inner, dict) else None
        text = as_text(node)
        if entity.kind == "state":
            states = {entity.on.lower(): "1", entity.off.lower(): "0"}
            if text not in states and _NUMBER.fullmatch(text):
                text = "true" if float(text) else "false"
            text = states.get(text.lower(), text)
        elif entity.scale and _NUMBER.fullmatch(text):
            text = f"{float(Decimal(text) * Decimal(entity.scale)):.12g}"
        yield Sensor(entity.name, entity.type, entity.unit, entity.kind), text, True


def _matches(name: str, pattern: str) -> bool:
    """The whole name, or its end from a dot on."""
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"*.{pattern}")


def _chosen(name: str, source: Source) -> str | None:
    """The name that it is stored under."""
    for pattern, new in source.fields:
        if _matches(name, pattern):
            return name.removesuffix(pattern) + new if new else name
    return None


def _as_chosen(sensor: Sensor, source: Source, is_wanted: bool) -> Sensor | None:
    name = _chosen(sensor.name, source) if source.fields else sensor.name if is_wanted else None
    if name is None:
        return None
    units = (u for p, u in source.units if _matches(name, p) or _matches(sensor.name, p))
    return sensor._replace(name=name, unit=next(units, sensor.unit))


@lru_cache(maxsize=4096)
def _checked(sensor: Sensor) -> Sensor:
    sensor = Sensor._make(unicodedata.normalize("NFC", text) for text in sensor)
    for text in sensor:
        if not text.isprintable() or len(text.encode()) > MAX_NAME:
            raise refusal(f"a name or a unit is up to {MAX_NAME} printable bytes: {brief(text)}")
    return sensor


def _time_in(leaves: list[_Leaf], source: Source, arrived_ms: int) -> int | None:
    if source.time:
        found = (leaf for leaf in leaves if _matches(leaf.path, source.time))
    else:
        found = (leaf for leaf in leaves if source.way == HTTP and leaf.path in _POSTED_TIMES)
    text = next((leaf.text for leaf in found if leaf.text != "null"), None)
    if text is None:
        return None
    try:
        if not (_NUMBER.fullmatch(text) or _ZONELESS.match(text)):  # an age is no time of its own
            raise ArgumentError(text)
        time_ms = parse_time(text)
        if _ZONELESS.fullmatch(text) and source.zone:
            local = datetime.fromtimestamp(time_ms / 1000, timezone.utc)
            both = (local.replace(tzinfo=parse_zone(source.zone), fold=fold) for fold in (0, 1))
            times = (round(moment.timestamp() * 1000) for moment in both)
            return min(times, key=lambda one: abs(one - arrived_ms))  # in the hour that repeats
    except (ValueError, OverflowError):
        if _NUMBER.fullmatch(text) and source.way != HTTP:
            return 0  # a device that has no time yet counts from its start
        raise refusal(f"its time is not in ISO 8601 or Unix time: {brief(text)}", "time") from None
    quarters = round((time_ms - arrived_ms) / _QUARTER_MS)
    is_whole = abs(time_ms - arrived_ms - quarters * _QUARTER_MS) < _SLACK_MS
    is_local = is_whole and 0 < abs(quarters) <= _WIDEST_ZONE and source.way != HTTP
    if is_local and _ZONELESS.fullmatch(text):
        raise refusal(f"its time names no zone, and is {quarters / 4:+g} hours from UTC", "time")
    return time_ms
