"""Printed lines, such as `T=21.5 H=60`, and the forms that Arduino's plotter reads.

`21.5` is the sensor `value`, and `21.5,60` are `value1` and `value2`, unless a line such as
`temp,hum` came before the first values. `Humidity: 45%` gives a unit too.
"""

import re

from ...oms.errors import GrainError, brief

NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_GAP = r"[\s,;|&]"
# Only these, since in `T=21.5 Soil moisture=40` any other word belongs to the next label.
_UNITS = (
    r"[°º*]\s?[CF]|deg\s?[CF]|[CFK°]|%(?:\s?RH)?|[hk]?Pa|m?bar|psi|[mk]?(?:V|A|Wh?)|k?Hz|lu?x|"
    r"pp[mb]|dBm?|[mck]?m|m/s(?:\^2|²)?|km/h|[mk]?g|m?[lL]|[mu]?s|rpm|[uµ]g/m[3³]|[uµ]T"
)
_LABEL = r"[^\W\d][^:=,;|&\t]{0,79}?"
_PART = re.compile(
    rf"(?:({_LABEL})\s*[:=]\s*)?({NUMBER}|(?i:on|off|true|false|nan|-?inf|ovf))"
    rf"(?: ?({_UNITS})(?!\s*[:=]))?(?:{_GAP}+|$)"
)
_DECIMAL_COMMA = re.compile(r"[:=]\s*-?\d+,\d+(?![\d.,])|\d,\d+[;\t]|\d[;\t]-?\d+,\d")
_HEADING = re.compile(r"[^\W\d][\w ()\[\]%°/-]{0,79}")

Part = tuple[str, str, str]  # a name, its value and its unit


def parts_of(line: str, labels: list[str]) -> list[Part]:
    """Values with no label of their own take `labels`, if there are as many of those."""
    if _DECIMAL_COMMA.search(line):
        raise GrainError("ERR_SCHEMA", f"a comma may be a decimal sign here: {brief(line)}")
    found, at = [], 0
    while at < len(line):
        if not (part := _PART.match(line, at)):
            what = "this is not JSON, a number, on or off, nor pairs such as T=21.5"
            raise GrainError("ERR_SCHEMA", f"{what}: {brief(line)}")
        found.append(part.groups(""))
        at = part.end()
    parts: list[Part] = []
    last, since = "", 0
    for place, (label, value, unit) in enumerate(found):
        last, since = (label, 1) if label else (last, since + 1)
        if last:
            name = label or f"{last}.{since}"
        elif len(labels) == len(found):
            name = labels[place]
        else:
            name = f"value{place + 1}" if len(found) > 1 else ""
        parts.append((name, value, _spelt(unit)))
    return parts


def bare_value(text: str) -> dict[str, str]:
    """As JSON would have it, with its unit if one follows it."""
    part = _PART.fullmatch(text)
    return {"value": part[2], "unit": _spelt(part[3] or "")} if part else {"value": text}


def _spelt(unit: str) -> str:
    return re.sub(r"^(?:[°º*]|deg)\s?(?=[CF])", "°", unit)


def labels_in(line: str) -> list[str]:
    """Of a line that names the values to come. A single word needs its colon, or is a greeting."""
    gap = r"[:,;\t]" if re.search(r"[:,;\t]", line) else " "
    labels = [label.strip() for label in re.split(gap, line) if label.strip()]
    are_names = all(_HEADING.fullmatch(label) and not _PART.fullmatch(label) for label in labels)
    return labels if are_names and (len(labels) > 1 or line.endswith(":")) else []


class Heading:
    """The labels that a sketch printed before its first values. Later words change nothing."""

    def __init__(self) -> None:
        self.labels: list[str] = []
        self._is_settled = False

    def takes(self, line: str) -> bool:
        labels = labels_in(line)
        if labels and not self._is_settled:
            self.labels = labels
        self._is_settled |= line.startswith(("{", "[")) or bool(_PART.match(line))
        return bool(labels) and labels == self.labels
