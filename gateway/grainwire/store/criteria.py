"""Goals' criteria and rules' limits: as people write them, as OMS holds them, and on one value."""

import operator
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from typing import Any, NamedTuple

from ..oms.errors import GrainwireError, brief
from .plain import plain

Written = str | Mapping[str, Any]

_SIGNS = {"lt": "<", "gt": ">", "lte": "<=", "gte": ">=", "eq": "==", "neq": "!="}
_TESTS = {"lt": operator.lt, "gt": operator.gt, "lte": operator.le, "gte": operator.ge}
_TESTS |= {"eq": operator.eq, "neq": operator.ne}
_OPERATORS = {sign: name for name, sign in _SIGNS.items()} | {"=": "eq", "≤": "lte", "≥": "gte"}
_TURNED = {"lt": "gt", "gt": "lt", "lte": "gte", "gte": "lte"}
_SIGN = re.compile(r"(<=|>=|==|!=|[<>=≤≥])")
_TRUTHS = {"true": 1, "false": 0}
_MAX_TEXT = 1000


class Criterion(NamedTuple):
    metric: str
    operator: str
    threshold: float | str
    window_ms: int | None = None
    measurement_ns: str | None = None
    device: str | None = None
    unit: str | None = None

    def __str__(self) -> str:
        return f"{self.metric} {_SIGNS[self.operator]} {self.threshold}"

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def is_met_by(self, value: object) -> bool | None:
        """None if the two cannot be compared. Decimals are compared as they were written."""
        got, wanted = exact(value), exact(self.threshold)
        if got is not None and wanted is not None:
            return bool(_TESTS[self.operator](got, wanted))
        if wanted is None and isinstance(value, str) and value.strip():
            return bool(_TESTS[self.operator](value, self.threshold))
        return None


def exact(value: object) -> Decimal | None:
    text = str(value).strip().lower()
    try:
        number = Decimal(_TRUTHS.get(text, text))
    except (InvalidOperation, ValueError):
        return None
    return number if number.is_finite() and "_" not in text else None


def is_within_arc(criteria: list[Criterion], angle: object, turn: float) -> bool | None:
    """355 is within -10 to 10, and within 350 to 10. None unless they are the ends of a range."""
    ends = {one.operator[:2]: one for one in criteria}
    value, low, high = (
        exact(angle),
        *(exact(ends[n].threshold) if n in ends else None for n in ("gt", "lt")),
    )
    if len(criteria) != 2 or value is None or low is None or high is None:
        return None
    full = Decimal(str(turn))
    value = low + ((value - low) % full + full) % full
    upper = ends["lt"]._replace(threshold=str(high + full * (high < low)))
    return bool(ends["gt"].is_met_by(value) and upper.is_met_by(value))


def criteria_of(written: Written | Iterable[Written] | None) -> list[Criterion]:
    """From texts such as `4.8 <= torque <= 5.2`, and entries of `criteria_structured`."""
    if written is None:
        return []
    several = isinstance(written, Iterable) and not isinstance(written, str | Mapping)
    found: list[Criterion] = []
    for one in written if several else [written]:
        found += _from_text(one) if isinstance(one, str) else [_from_fields(one)]
    return found


def _from_text(text: str) -> list[Criterion]:
    parts = [part.strip() for part in _SIGN.split(text[: _MAX_TEXT + 1].replace("−", "-"))]
    names = [_OPERATORS[sign] for sign in parts[1::2]]
    if len(text) <= _MAX_TEXT and all(parts):
        if len(names) == 1 and exact(parts[0]) is None:
            return [_comparison(parts[0], names[0], parts[2])]
        if len(names) == 2 and len({name[:2] for name in names}) == 1 and names[0] in _TURNED:
            ends = (_comparison(parts[2], _TURNED[names[0]], parts[0]),)
            return [*ends, _comparison(parts[2], names[1], parts[4])]
    raise GrainwireError(
        f"{brief(text)} is not a criterion such as 'force < 50' or '4.8 <= torque <= 5.2'"
    )


def _comparison(metric: str, name: str, text: str) -> Criterion:
    threshold: float | str = text.strip("\"'")
    if (number := exact(text)) is not None:
        threshold = int(number) if re.fullmatch(r"[-+]?\d{1,18}|[a-zA-Z]+", text) else float(number)
    elif re.match(r"[-+]?\.?\d", text):
        raise GrainwireError(f"{brief(text)} is not a number: use a point and no unit, or quote it")
    return _from_fields({"metric": metric, "operator": name, "threshold": threshold})


def _from_fields(fields: object) -> Criterion:
    if not isinstance(fields, Mapping):
        raise GrainwireError(f"a criterion is text or a mapping, not {brief(fields)}")
    for name in fields.keys() - Criterion._fields:  # others only describe it
        if meant := get_close_matches(str(name), Criterion._fields, 1, 0.75):
            raise GrainwireError(f"a criterion has no {brief(name)}: did you mean {meant[0]}?")
    one = Criterion._make(plain(fields.get(name)) for name in Criterion._fields)
    if not (isinstance(one.metric, str) and one.metric):
        raise GrainwireError("a criterion needs a metric: a sensor, or one of its channels")
    if not (isinstance(one.operator, str) and one.operator in _SIGNS):
        raise GrainwireError(
            f"an operator is one of {', '.join(_SIGNS)}, not {brief(one.operator)}"
        )
    is_text = isinstance(one.threshold, str) and one.operator in ("eq", "neq")
    if exact(one.threshold) is None and not is_text:
        raise GrainwireError(f"{one.metric} is compared with a number, not {brief(one.threshold)}")
    window = exact(1 if one.window_ms is None else one.window_ms)
    if window is None or not 0 < window < 2**62:
        raise GrainwireError(f"window_ms is a number above 0, not {brief(one.window_ms)}")
    if not all(isinstance(name, str | None) for name in (one.measurement_ns, one.device, one.unit)):
        raise GrainwireError("a criterion's measurement_ns, device and unit are text")
    return one._replace(window_ms=one.window_ms and int(window))
