"""Units, wherever a logger puts them in a heading, and what the heading calls the sensor."""

import re
from collections.abc import Collection

# What may follow a number in its cell.
SYMBOL = (
    r"[°º] ?[CF]?|deg ?[CF]?|[CFK]|% ?(?:RH|rH|rF)?|RH|[hkM]?Pa|m?bar|psi|[mk]?[VAW]|k?Wh|m?Ah|lx"
    r"|[Ll]ux|pp[mb]|[uµμm]g/m[3³]|[mck]?m|m/s[2²]?|km/h|mph|k?g|Nm?|k?Hz|rpm|dB[mA]?|m?s|m?[lL]"
)
# Each unit, and its other spellings in lower case with no spaces.
_SPELLINGS = {
    "°C": "c ºc *c oc degc degreec degreesc celsius degcelsius degreescelsius centigrade gradc",
    "°F": "f ºf *f degf degreef degreesf fahrenheit degreesfahrenheit",
    "K": "kelvin",
    "°": "º deg degree degrees",
    "%": "pct percent %rh %rf",
    "V": "volt volts",
    "A": "amp amps ampere amperes",
    "W": "watt watts",
    "m": "meter meters metre metres",
    "mm": "millimeters millimetres",
    "inch": "inches",
    "L": "liter liters litre litres",
    "lx": "lux",
    "hPa": "mbar millibar",
    "m/s": "mps meters/second",
    "km/h": "kmh kph",
    "m³": "m3",
    "W/m²": "wm2 w/m2 w/m^2",
    "µg/m³": "ugm3 ug/m3 μg/m³ µg/m3",
}
_PLAIN = "Pa kPa bar psi inHg mmHg mV mA kW Wh kWh Ah mAh ppm ppb cm km ft mph kg Hz rpm dB dBm NTU"
_UNITS = {unit.lower(): unit for unit in (*_PLAIN.split(), *_SPELLINGS)}
_UNITS |= {other: unit for unit, others in _SPELLINGS.items() for other in others.split()}
# One letter is a unit only after a word for what it measures: `level_a` is no current.
_MEASURES = {"c": "temp|dew", "f": "temp|dew", "k": "temp", "v": "volt|bat|vcc", "a": "curr"}
_MEASURES |= {"w": "power", "m": "depth|level|height|alt|dist|elev", "l": "vol|water"}
_WIDE = str.maketrans(
    dict(zip("（）［］【】〔〕｛｝{}<>〈〉％，", "()[][][]()()()()%,", strict=True))
    | {"℃": "°C", "℉": "°F"}
)
_BRACKETED = re.compile(r"[(\[]\s*([^()\[\]]{1,16}?)\s*[)\]]")
_REMARK = re.compile(r" *[(\[].*")
_WORD_START = re.compile(r"(?<=\w)(?: ?, ?| in | ?/ ?|[ _.-]+|(?=[°º%])|(?<=[a-z])(?=[CF]$))")


def name_and_unit(heading: str, others: Collection[str] = ()) -> tuple[str, str]:
    """`Temp` and `°C`, of `Temp (°C)`, `Temp, °C (serial 7)` or `Temp_degC`."""
    text = heading.translate(_WIDE)
    for found in reversed(list(_BRACKETED.finditer(text))):
        inner, last = found[1], found.end() == len(text)
        marked = last and (found[0][0] == "[" or "/" in inner and ":" not in inner)
        if marked or is_unit(inner) and (last or len(inner) > 1 or inner == "%"):
            return " ".join(text.replace(found[0], " ").split()) or heading, inner
    plain = _REMARK.sub("", text)
    for start in _WORD_START.finditer(plain):
        name, word = plain[: start.start()], plain[start.end() :]
        key = _key(word)
        ratio = "/" in word and " " not in word and is_unit(word.partition("/")[0])
        if "," in start[0] and (is_unit(word) or "/" in word) or ratio and " " in start[0]:
            return name + text[len(plain) :], word
        if key in _UNITS and (key not in _MEASURES or _is_measure(name, key, heading, others)):
            return name + text[len(plain) :], _UNITS[key]
    return heading, ""


def _is_measure(name: str, letter: str, heading: str, others: Collection[str]) -> bool:
    """Beside `temp_b`, `temp_c` is a third probe."""
    lettered = any(heading[:-1] + second in others for second in "bB")
    return not lettered and bool(re.search(_MEASURES[letter], name, re.IGNORECASE))


def quantity_of(name: str) -> str:
    """A sensor's type, from a name that has lost its unit. ROS puts `field.` before each."""
    return (_REMARK.sub("", name).removeprefix("field.") or name).lower()


def is_unit(text: str) -> bool:
    return _key(text) in _UNITS or bool(re.fullmatch(SYMBOL, text))


def looks_like_unit(cell: str) -> bool:
    """Of a cell in a row of units, which has something under the time too."""
    described = re.fullmatch(r"(?i:units?|[ymd/.-]{8}.*)|TS|RN", cell)
    lone = len(cell) < 3 and cell.isalnum() and not re.fullmatch(SYMBOL, cell)  # a heading: a, b, c
    return bool(described or is_unit(cell) and not lone or _BRACKETED.fullmatch(cell))


def same_unit(one: str, other: str) -> bool:
    """`Deg C` is `°C`, but `MW` is not `mW`."""
    return _UNITS.get(_key(one), one) == _UNITS.get(_key(other), other)


def _key(unit: str) -> str:
    return re.sub(r"[ _.]", "", unit.translate(_WIDE).lower())
