"""A sensor's channel as one of Home Assistant's entities."""

from typing import Any

from ...store.series.sensor import Sensor

# Home Assistant refuses a device class whose unit does not suit it. These units name theirs.
_BY_UNIT = {
    "temperature": "°C °F",
    "pressure": "Pa hPa kPa bar mbar psi mmHg inHg",
    "illuminance": "lx",
    "voltage": "V mV",
    "current": "A mA",
    "power": "W kW",
    "energy": "Wh kWh",
    "frequency": "Hz kHz",
    "signal_strength": "dBm",
}
_BY_TYPE = {
    ("temperature", "K"): "temperature",
    ("humidity", "%"): "humidity",
    ("moisture", "%"): "moisture",
    ("battery", "%"): "battery",
    ("co2", "ppm"): "carbon_dioxide",
    ("speed", "m/s"): "speed",
    ("speed", "km/h"): "speed",
    **{("distance", unit): "distance" for unit in ("mm", "cm", "m", "km")},
    **{("weight", unit): "weight" for unit in ("g", "kg")},
}
_SPELLINGS = {"degC": "°C", "℃": "°C", "ºC": "°C", "degF": "°F", "%RH": "%", "lux": "lx"}


def entity(sensor: Sensor, channel: str, numeric: bool) -> dict[str, Any]:
    described = {"platform": "sensor", "name": f"{sensor.observer_id} {channel}".strip()}
    if not numeric:
        return described
    kind, unit = sensor.observer_type.lower(), _SPELLINGS.get(sensor.unit, sensor.unit)
    unit = f"°{unit}" if kind == "temperature" and unit in ("C", "F") else unit
    by_unit = next((name for name, units in _BY_UNIT.items() if unit in units.split()), None)
    device_class = _BY_TYPE.get((kind, unit), by_unit)
    described["state_class"] = "total_increasing" if device_class == "energy" else "measurement"
    more = {"unit_of_measurement": unit, "device_class": device_class}
    return described | {key: value for key, value in more.items() if value}
