"""What Tasmota, ESPHome, Zigbee2MQTT and Shelly mean by their topics and keys."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

# Levels of a topic that say nothing of which sensor it is.
FILLERS = frozenset("tele stat SENSOR STATE RESULT sensor binary_sensor state status".split())  # noqa: SIM905
FILLERS |= {"events", "rpc"}
# Topics with logs, greetings, announcements, or commands to the device.
CHATTER = re.compile(
    r"(^|/)(cmnd/|(LWT|INFO\d|availability|online|announce|info|debug|config|[gs]et|command)$)"
    r"|/(command|set|debug)/|^zigbee2mqtt/bridge/|^(tasmota|esphome)/discover|(?<!/events)/rpc$"
)
# Keys whose numbers measure nothing.
NO_SENSORS = re.compile(
    r"(^|\.)(id|mac|serial|\w*version|ts|\w+_ts|time|time_ms|unixtime|timestamp(_ms)?|last_seen"
    r"|by_minute\.\d)$",
    re.IGNORECASE,
)
_TASMOTA, _PHASE = r"(SENSOR|StatusSNS)\..*", r"(\.\d)?"
_ZIGBEE, _SHELLY_1, _SHELLY_2 = r"^zigbee2mqtt\..*\.", r"^shellies\..*\.", r"\w:\d+\."
# How a topic's levels and the keys end, joined by dots; and the type, unit and kind.
_MEANINGS = (
    (rf"\bENERGY\.(Total|Today){_PHASE}|{_ZIGBEE}energy", "energy", "kWh", "counter"),
    (rf"\bENERGY\.Yesterday{_PHASE}", "energy", "kWh", "level"),
    (rf"\bENERGY\.Period{_PHASE}", "energy", "Wh", "level"),
    (rf"aenergy\.total|_act_energy|{_SHELLY_1}emeter\.\d\.total", "energy", "Wh", "counter"),
    (rf"{_SHELLY_1}(relay|light|roller)\.\d\.energy", "energy", "Wmin", "counter"),
    (rf"{_TASMOTA}COUNTER\.C\d", "counter", "", "counter"),
    (rf"\bENERGY\.Power{_PHASE}|apower|act_power|({_ZIGBEE}|{_SHELLY_1})power", "power", "W", ""),
    (rf"\bENERGY\.ApparentPower{_PHASE}|aprt_power", "apparent_power", "VA", ""),
    (rf"\bENERGY\.ReactivePower{_PHASE}", "reactive_power", "var", ""),
    (rf"\bENERGY\.Voltage{_PHASE}|{_SHELLY_2}([abc]_)?voltage", "voltage", "V", ""),
    (rf"\bENERGY\.Current{_PHASE}|({_ZIGBEE}|{_SHELLY_2}([abc]_)?)current", "current", "A", ""),
    (rf"\bENERGY\.Frequency{_PHASE}|{_SHELLY_2}freq", "frequency", "Hz", ""),
    (rf"\.tC|{_ZIGBEE}(local_|device_)?temperature", "temperature", "°C", ""),
    (r"\.tF", "temperature", "°F", ""),
    (rf"{_TASMOTA}Humidity|({_ZIGBEE}|{_SHELLY_1})humidity|{_SHELLY_2}rh", "humidity", "%", ""),
    (rf"{_TASMOTA}Illuminance|{_ZIGBEE}illuminance_lux", "illuminance", "lx", ""),
    (rf"{_ZIGBEE}pressure", "pressure", "hPa", ""),
    (rf"({_ZIGBEE}|{_SHELLY_1})battery|{_SHELLY_2}battery\.percent", "battery", "%", ""),
)


def unwrapped(document: Any) -> Any:
    """Shelly's notifications have their readings under `params`."""
    is_call = isinstance(document, dict) and str(document.get("method")).startswith("Notify")
    if is_call:
        return {} if document["method"] == "NotifyEvent" else document.get("params")
    return document


def meaning(topic: str, path: str, document: Mapping[str, Any]) -> tuple[str, str, str]:
    """A value's type, unit and kind, or empty texts. Tasmota names two units in each message."""
    key = path.rpartition(".")[2]
    if key in ("Temperature", "DewPoint") and document.get("TempUnit") in ("C", "F"):
        return "temperature", f"°{document['TempUnit']}", ""
    if key in ("Pressure", "SeaPressure") and isinstance(document.get("PressureUnit"), str):
        return "pressure", document["PressureUnit"], ""
    return _by_name(f"{topic.replace('/', '.')}.{path}".strip(".")[-256:])


@lru_cache(maxsize=4096)
def _by_name(name: str) -> tuple[str, str, str]:
    return next((row[1:] for row in _MEANINGS if re.search(f"(?:{row[0]})$", name)), ("", "", ""))
