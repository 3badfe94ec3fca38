"""The devices that announce themselves by Home Assistant's MQTT discovery.

Sensors, numbers, binary sensors, switches, lights and fans are adopted. No template is run: one is
understood if it picks a value, multiplies or divides it, or turns it into on and off. Tasmota's own
discovery is not read. On the embedded broker, a device that is adopted under another name than its
login's is heard through that login, as suits a bridge.
"""

import json
import re
import threading
import time
from collections import defaultdict
from decimal import Decimal
from typing import Any, NamedTuple

from .messages import MAX_NAME, as_text
from .source import Entity

DEFAULT_PREFIX = "homeassistant"
_MAX_HELD = 16 << 20  # bytes; a house of 200 Zigbee devices announces about 2 MB
_MAX_TEMPLATE = 300
_TOPIC = re.compile(r"(.+?)/([a-z_]+)/(?:[\w-]+/)?([\w-]+)/config")
_SHORT = dict(
    pair.split(":")
    for pair in """dev:device ids:identifiers cns:connections o:origin mf:manufacturer mdl:model
    cmps:components p:platform stat_t:state_topic val_tpl:value_template dev_cla:device_class
    stat_val_tpl:state_value_template unit_of_meas:unit_of_measurement stat_cla:state_class
    stat_on:state_on stat_off:state_off pl_on:payload_on pl_off:payload_off""".split()  # noqa: SIM905
)
_NUMBERS, _SWITCHES = ("sensor", "number"), ("binary_sensor", "switch", "light", "fan")
_KINDS = {"measurement": "level", "total_increasing": "counter", "total": "total"}
_KINDS["measurement_angle"] = "angle"

_KEY = r"""\.get\(\s*['"]([^'"]+)['"][^()]*\)|\.(\w+)|\[\s*['"]([^'"]+)['"]\s*\]|\[(\d+)\]"""
_VALUE = rf"(?P<value>value(?:_json(?:{_KEY})*)?)"
_FACTOR = r"([*/])\s*(\d+(?:\.\d+)?)"
# Filters that change no number but by rounding. What is stored is what the device sent.
_FILTER = r"\|\s*(?:float|int|round|default|d|is_defined|trim|string|lower|upper)(?:\([^()]*\))?"
_PLAIN = re.compile(
    rf"\{{\{{(?:[\s(]|float\()*{_VALUE}(?P<steps>(?:[\s)]|{_FILTER}|{_FACTOR})*)"
    r"(?:if (?P=value) is (?:defined|not none)(?: else (?:[Nn]one|''|\"\"))?\s*)?\}\}"
)
_EITHER = (
    rf"\{{\{{\s*['\"](?P<yes>\w+)['\"] if {_VALUE} else ['\"](?P<no>\w+)['\"]\s*\}}\}}",
    rf"\{{% if {_VALUE} %\}}\s*(?P<yes>\w+)\s*\{{% else %\}}\s*(?P<no>\w+)\s*\{{% endif %\}}",
)

Config = dict[str, Any]


class Announced(NamedTuple):
    id: str
    name: str
    model: str
    entities: list[Entity]
    left_out: list[str]  # each entity that cannot be read, and why
    announcer: str  # on the embedded broker, the id of the device that logged in, in hex


class Announcements:
    """The newest message of each discovery topic. Any thread may use it."""

    def __init__(self) -> None:
        self.heard_at = 0.0
        self._held: dict[tuple[str, str], bytes] = {}
        self._size = 0
        self._lock = threading.Lock()

    def take(self, topic: str, payload: bytes, announcer: str = "") -> bool:
        """Whether this is a discovery topic. An empty message withdraws what it had."""
        if not (topic.endswith("/config") and _TOPIC.fullmatch(topic)):
            return False
        with self._lock:
            self.heard_at = time.monotonic()
            if earlier := self._held.pop((announcer, topic), None):
                self._size -= len(topic) + len(earlier)
            if payload and self._size < _MAX_HELD:
                self._held[announcer, topic] = payload
                self._size += len(topic) + len(payload)
        return True

    def devices(self, prefix: str) -> list[Announced]:
        with self._lock:
            held = sorted(self._held.items())
        found: dict[tuple[str, str], list[Config]] = defaultdict(list)
        for (announcer, topic), payload in held:
            if topic.startswith(f"{prefix}/"):
                for config in _configs(topic[len(prefix) + 1 :].split("/"), payload):
                    found[announcer, _identity(config)].append(config)
        devices = (_device(*key, configs) for key, configs in found.items())
        return sorted(devices, key=lambda device: (device.name, device.id))


def _spelt_out(config: Any) -> Config:
    given: Config = config if isinstance(config, dict) else {}
    return {_SHORT.get(key, key): value for key, value in given.items()}


def _configs(levels: list[str], payload: bytes) -> list[Config]:
    """One for each entity, but none for a gateway's own."""
    try:
        whole = _spelt_out(json.loads(payload))
    except (ValueError, RecursionError):
        return []
    if not whole or _spelt_out(whole.get("origin")).get("name") == "grainwire":
        return []
    whole["device"] = _spelt_out(whole.get("device"))
    if levels[0] != "device":
        return [whole | {"platform": levels[0], "key": levels[-2], "node": levels[1]}]
    shared = {key: whole[key] for key in ("state_topic", "~") if key in whole}
    components = whole["components"] if isinstance(whole.get("components"), dict) else {}
    return [
        shared | _spelt_out(one) | {"device": whole["device"], "key": key, "node": levels[-2]}
        for key, one in components.items()
        if len(_spelt_out(one)) > 1  # one with nothing but its platform has been removed
    ]


def _identity(config: Config) -> str:
    device = config["device"]
    given = device.get("identifiers") or device.get("connections") or config["node"]
    while isinstance(given, list) and given:
        given = given[0] if isinstance(given[0], list) or "identifiers" in device else given[-1]
    return _words(as_text(given))


def _words(value: Any) -> str:
    """Short and printable, whatever was announced."""
    text = "".join(filter(str.isprintable, value)) if isinstance(value, str) else ""
    return text.encode()[: MAX_NAME - 10].decode(errors="ignore").strip()


def _device(announcer: str, identity: str, configs: list[Config]) -> Announced:
    described = {key: value for config in configs for key, value in config["device"].items()}
    name = _words(described.get("name")) or identity
    entities: dict[str, Entity] = {}
    left_out = []
    for config in configs:
        own = _words(config.get("name")).removeprefix(f"{name} ").replace("/", " ")
        own = own or _words(config.get("device_class")) or _words(config["key"]) or "value"
        own += f" {len(entities) + 1}" if own in entities else ""
        try:
            entities[own] = _entity(own, config)
        except ValueError as error:
            if "state_topic" in config or config.get("platform") == "climate":  # not for a button
                left_out.append(f"{own}: {error}")
    model = " ".join(filter(None, (_words(described.get(k)) for k in ("manufacturer", "model"))))
    return Announced(identity, name, model, list(entities.values()), left_out, announcer)


def _entity(name: str, config: Config) -> Entity:
    platform, device_class = _words(config.get("platform")), _words(config.get("device_class"))
    if platform not in (*_NUMBERS, *_SWITCHES) or device_class in ("enum", "date", "timestamp"):
        raise ValueError("it is neither a number nor on and off")
    topic, base = (as_text(config.get(key) or "") for key in ("state_topic", "~"))
    topic = re.sub("^~|~$", lambda _: base, topic)
    if not re.fullmatch(r"(?!grainwire(-ha)?/)[^+#]{1,256}", topic) or not topic.isprintable():
        raise ValueError("it has no topic of its own")
    usual = "{{ value_json.state }}" if config.get("schema") == "json" else "{{ value }}"
    given = config.get("state_value_template") or config.get("value_template") or usual
    template = " ".join(as_text(given).split())[:_MAX_TEMPLATE]
    either = next(filter(None, (re.fullmatch(form, template) for form in _EITHER)), None)
    if not (parts := _PLAIN.fullmatch(template) or (platform in _SWITCHES and either)):
        raise ValueError("its template does more than pick and scale a value")
    path = tuple("".join(groups) for groups in re.findall(_KEY, parts["value"]))
    entity = Entity(name, topic, path, type=device_class or platform)
    if platform in _SWITCHES:
        on, off = (
            as_text(config.get(f"state_{word}", config.get(f"payload_{word}", word)))
            for word in ("on", "off")
        )
        if either:
            is_upright = either["yes"].lower() == on.lower()
            on, off = ("true", "false") if is_upright else ("false", "true")
        if on.lower() == off.lower() or not (on + off).isprintable():
            raise ValueError("its on and off cannot be told apart")
        return entity._replace(kind="state", on=on, off=off)
    scale = Decimal(1)
    for sign, factor in re.findall(_FACTOR, parts["steps"]):
        if not Decimal(factor):
            raise ValueError("its template scales by zero")
        scale = scale * Decimal(factor) if sign == "*" else scale / Decimal(factor)
    return entity._replace(
        unit=_words(config.get("unit_of_measurement")),
        kind=_KINDS.get(_words(config.get("state_class")), ""),
        scale="" if scale == 1 else str(scale),
    )
