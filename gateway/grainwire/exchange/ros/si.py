"""Units as ROS has them: SI, with temperatures in °C and a share as a number from 0 to 1."""

import math
from functools import cache
from typing import NamedTuple

from ..units import same_unit

RATIO = "1"
GRAVITY = "g₀"  # a sensor's `g` is this or a gram, by what it measures
_G = 9.80665
_DEGREE = math.pi / 180
_MULTIPLES: dict[str, dict[str, float]] = {
    "°C": {"°F": 5 / 9, "K": 1},
    RATIO: {"%": 0.01},
    "Pa": {"hPa": 100, "kPa": 1e3, "MPa": 1e6, "bar": 1e5, "atm": 101_325}
    | {"psi": 6894.757293168, "inHg": 3386.389, "mmHg": 133.322387415},
    "m": {"mm": 1e-3, "cm": 0.01, "km": 1e3, "in": 0.0254, "ft": 0.3048},
    "m/s": {"mm/s": 1e-3, "cm/s": 0.01, "km/h": 1 / 3.6, "mph": 0.44704, "kn": 1852 / 3600},
    "m/s²": {"m/s2": 1, "m/s^2": 1, GRAVITY: _G, f"m{GRAVITY}": _G / 1000},
    "rad": {"°": _DEGREE},
    "rad/s": {"°/s": _DEGREE, "deg/s": _DEGREE, "dps": _DEGREE, "rpm": math.tau / 60},
    "T": {"mT": 1e-3, "µT": 1e-6, "μT": 1e-6, "uT": 1e-6, "nT": 1e-9, "gauss": 1e-4},
    "N": {"mN": 1e-3, "kN": 1e3, "kgf": _G, "lbf": 4.4482216152605},
    "N·m": {"Nm": 1, "N m": 1, "N*m": 1, "N.m": 1},
    "kg": {"g": 1e-3, "mg": 1e-6, "lb": 0.45359237},
    "s": {"ms": 1e-3, "µs": 1e-6, "us": 1e-6, "min": 60, "h": 3600},
    "m³": {"L": 1e-3, "mL": 1e-6},
    "m³/s": {"L/s": 1e-3, "L/min": 1e-3 / 60, "L/h": 1e-3 / 3600, "m³/h": 1 / 3600},
    "V": {"mV": 1e-3, "kV": 1e3},
    "A": {"mA": 1e-3, "µA": 1e-6, "uA": 1e-6},
    "W": {"mW": 1e-3, "kW": 1e3, "MW": 1e6},
    "J": {"kJ": 1e3, "Wh": 3600, "kWh": 3.6e6, "MWh": 3.6e9},
    "A·s": {"Ah": 3600, "mAh": 3.6},
    "Hz": {"kHz": 1e3},
    "Ω": {"ohm": 1, "kΩ": 1e3},
    "lx": {},
    "W/m²": {},
}
_OFFSETS = {"°F": -160 / 9, "K": -273.15}
# A float's last digits are only the rounding of the conversion, and the way back adds to that.
_DIGITS, _DIGITS_BACK = 15, 13


class Conversion(NamedTuple):
    scale: float = 1.0
    offset: float = 0.0

    def applied(self, value: float) -> float:
        return self._tidy(value * self.scale + self.offset, _DIGITS) if self != SAME else value

    def undone(self, value: float) -> float:
        return (
            self._tidy((value - self.offset) / self.scale, _DIGITS_BACK) if self != SAME else value
        )

    def _tidy(self, value: float, digits: int) -> float:
        return float(f"{round(value, digits - 2) if self.offset else value:.{digits}g}")


SAME = Conversion()


@cache
def in_si(unit: str) -> tuple[str, Conversion] | None:
    """The SI unit, and the way there. None for a unit that is not known."""
    for base, multiples in _MULTIPLES.items():
        for name, scale in ({base: 1.0} | multiples).items():
            if same_unit(name, unit):
                return base, Conversion(scale, _OFFSETS.get(name, 0.0))
    return None


def between(unit: str, target: str) -> Conversion | None:
    """None unless they measure the same."""
    if unit == target:
        return SAME
    one, other = in_si(unit), in_si(target)
    if not (one and other and one[0] == other[0]):
        return None
    scale = other[1].scale
    return Conversion(one[1].scale / scale, (one[1].offset - other[1].offset) / scale)
