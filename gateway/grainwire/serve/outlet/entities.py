"""A sensor as an entity of Home Assistant, which refuses classes and units that do not agree."""

import re
from typing import Any

from ...store.readings.kinds import ANGLE, COUNTER, LEVEL, TOTAL
from ...store.readings.sensor import Sensor

BINARY = "binary_sensor"
_SPELLINGS = {"degC": "°C", "℃": "°C", "ºC": "°C", "degF": "°F", "%RH": "%", "lux": "lx"}
_SPELLINGS |= {"m3": "m³", "m^3": "m³", "ft3": "ft³", "l": "L", "ml": "mL"}
_SPELLINGS |= dict.fromkeys(("deg", "degree", "degrees", "º"), "°")
_STATE_CLASSES = {LEVEL: "measurement", COUNTER: "total_increasing", TOTAL: "total"}
_ENERGY = "Wh kWh MWh kJ MJ GJ"
_VOLUME = "m³ L mL ft³ CCF gal"
# A device class, a word that the sensor's type or name must have, and its units. The first wins.
_OF_ANY = (
    ("distance", "distance", "mm cm m km"),
    ("weight", "weight", "g kg"),
    ("precipitation", "rain", "mm cm in"),
)
_OF_SUMS = (
    ("energy", "", _ENERGY),
    ("water", "water", "m³ L ft³ CCF gal"),
    ("gas", "gas", "m³ L ft³ CCF"),
    ("volume", "", _VOLUME),
    *_OF_ANY,
)
_OF_LEVELS = (
    ("temperature", "", "°C °F"),
    ("temperature", "temperature", "K"),
    ("pressure", "", "Pa hPa kPa bar mbar psi mmHg inHg"),
    ("illuminance", "", "lx"),
    ("voltage", "", "V mV"),
    ("current", "", "A mA"),
    ("power", "", "W kW"),
    ("frequency", "", "Hz kHz"),
    ("signal_strength", "", "dBm"),
    ("humidity", "humidity", "%"),
    ("moisture", "moisture", "%"),
    ("battery", "battery", "%"),
    ("carbon_dioxide", "co2", "ppm"),
    ("speed", "speed", "m/s km/h"),
    ("energy_storage", "", _ENERGY),
    ("volume_storage", "", _VOLUME),
    *_OF_ANY,
)
_DEVICE_CLASSES = {
    LEVEL: _OF_LEVELS,
    COUNTER: _OF_SUMS,
    TOTAL: _OF_SUMS,
    ANGLE: (("wind_direction", "wind", "°"),),
}
# By a word of the sensor's type or name. On means open, detected or wet in each.
_BINARY_CLASSES = {word: word for word in ("door", "window", "motion", "occupancy", "smoke")}
_BINARY_CLASSES |= {"leak": "moisture", "presence": "occupancy", "contact": "opening"}


def _words(sensor: Sensor) -> set[str]:
    return set(re.findall("co2|[a-z]+", f"{sensor.observer_type} {sensor.observer_id}".lower()))


def binary_class(sensor: Sensor) -> str | None:
    words = _words(sensor)
    return next((name for word, name in _BINARY_CLASSES.items() if word in words), None)


def entity(sensor: Sensor, channel: str, form: str) -> dict[str, Any]:
    """`form` is "number", "text" or BINARY."""
    described: dict[str, str | None] = {"platform": BINARY if form == BINARY else "sensor"}
    described["name"] = f"{sensor.observer_id} {channel}".strip()
    if form == BINARY:
        described["device_class"] = binary_class(sensor)
    elif form == "number":
        words, unit = {"", *_words(sensor)}, _SPELLINGS.get(sensor.unit, sensor.unit)
        unit = f"°{unit}" if "temperature" in words and unit in ("C", "F") else unit
        described["state_class"] = _STATE_CLASSES.get(sensor.kind)
        if sensor.kind == ANGLE and unit in ("", "°"):  # it has no statistics of radians
            unit, described["state_class"] = "°", "measurement_angle"
        classes = _DEVICE_CLASSES[sensor.kind]
        suited = (name for name, word, units in classes if word in words and unit in units.split())
        described |= {"unit_of_measurement": unit, "device_class": next(suited, None)}
    return {key: value for key, value in described.items() if value}
