"""An alert, as `--alert` or the settings file gives it. No message quotes a URL or a header."""

import difflib
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...oms.errors import GrainwireError, brief
from ...times import duration_ms
from .couriers import Notifier
from .messages import checked_topic
from .posting import is_url

_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+) *: *([ -~]+)", re.ASCII)
_FRAMING = ("content-length", "transfer-encoding")


@dataclass(frozen=True)
class Alert:
    name: str
    device: str = "*"
    sensor: str | None = None
    channel: str | None = None
    silent_ms: int = 0
    below: float = -math.inf
    above: float = math.inf
    margin: float = 0
    per_ms: int = 0
    state: tuple[str, ...] = ()
    for_ms: int = 0
    notify: tuple[str, ...] = field(default=(), repr=False)
    webhook: str | None = field(default=None, repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    topic: str | None = None

    @property
    def has_range(self) -> bool:
        return math.isfinite(self.below) or math.isfinite(self.above)

    @property
    def judges_values(self) -> bool:
        return self.has_range or bool(self.state)


def alert_of(given: Mapping[str, Any], name: str) -> Alert:
    """`name` is for messages, and for an alert that has none of its own."""
    entries: dict[str, Any] = {"name": name}
    try:
        for key, value in given.items():
            if key not in _READERS:
                close = difflib.get_close_matches(key.lower(), _READERS, 1)
                hint = f"did you mean {close[0]}?" if close else f"they are {', '.join(_READERS)}"
                raise GrainwireError(f"{brief(key)} is not a key of an alert; {hint}")
            entries[f"{key}_ms" if _READERS[key] is _span else key] = _READERS[key](value, key)
        return _checked(Alert(**entries))
    except GrainwireError as error:
        raise GrainwireError(f"{name}: {error}") from None


def _checked(alert: Alert) -> Alert:
    if not (alert.judges_values or alert.silent_ms):
        raise GrainwireError("it needs something to watch for: silent, below, above or state")
    if alert.judges_values and alert.sensor is None:
        raise GrainwireError('below, above and state need a sensor, or a pattern such as "*"')
    if alert.has_range and alert.state:
        raise GrainwireError("it watches for a state or for a range: make it two alerts")
    if alert.for_ms and not alert.judges_values:
        raise GrainwireError("for goes with below, above or state; silent is a span itself")
    if alert.per_ms and not alert.has_range:
        raise GrainwireError("per goes with below or above")
    if alert.margin < 0 or alert.below + alert.margin > alert.above - alert.margin:
        raise GrainwireError("no value is in range: below is the low limit, and above the high one")
    if not (alert.notify or alert.webhook or alert.topic):
        raise GrainwireError("it needs somewhere to report to: notify, a webhook or a topic")
    if alert.headers and not alert.webhook:
        raise GrainwireError("headers are for a webhook, and it has none")
    return alert


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(value: object, key: str) -> str:
    if not isinstance(value, str) or not value:
        raise GrainwireError(f"{key} is a text, not {brief(value)}")
    return value


def _number(value: Any, key: str) -> float:
    try:
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    except (ValueError, TypeError, OverflowError):
        pass
    raise GrainwireError(f"{key} is a number, not {brief(value)}")


def _span(value: object, key: str) -> int:
    if not (span := duration_ms(str(value))):
        raise GrainwireError(f'{key} is a time such as "90s" or "10m", not {brief(value)}')
    return span


def _states(value: object, key: str) -> tuple[str, ...]:
    texts = (str(one) if isinstance(one, int | float) else one for one in _listed(value))
    return tuple(_text(text, key) for text in texts)


def _services(value: object, key: str) -> tuple[str, ...]:
    for url in _listed(value):
        if not isinstance(url, str):
            raise GrainwireError(f"{key} is a URL, or a list of URLs")
        Notifier(url)
    return tuple(_listed(value))


def _webhook(value: object, _key: str) -> str:
    if not (isinstance(value, str) and is_url(value)):
        raise GrainwireError("its webhook is not an http:// or https:// URL")
    return value


def _headers(value: object, key: str) -> tuple[tuple[str, str], ...]:
    lines = [f"{n}: {text}" for n, text in value.items()] if isinstance(value, dict) else value
    headers = []
    for line in _listed(lines):
        if not (found := _HEADER.fullmatch(str(line))):
            raise GrainwireError(f'{key} is a table or "Name: value", each on one line of ASCII')
        if found[1].lower() in _FRAMING:
            raise GrainwireError(f"the gateway sets {found[1]} itself")
        headers.append((found[1], found[2]))
    return tuple(headers)


_READERS: dict[str, Callable[[Any, str], object]] = {
    **dict.fromkeys(("name", "device", "sensor", "channel"), _text),
    **dict.fromkeys(("below", "above", "margin"), _number),
    **dict.fromkeys(("silent", "for", "per"), _span),
    "state": _states,
    "notify": _services,
    "webhook": _webhook,
    "headers": _headers,
    "topic": lambda value, key: checked_topic(_text(value, key), key),
}
