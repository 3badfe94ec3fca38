"""A rule, as the settings or the command line give it."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from ...oms.errors import GrainwireError, brief
from ...store.series.sensor import Sensor
from ...store.times import duration_ms
from .messages import HOST, checked_topic

_TEXTS = ("name", "device", "sensor", "channel", "webhook", "topic")
_NUMBERS = ("below", "above", "margin")


@dataclass(frozen=True)
class Rule:
    name: str
    device: str = "*"
    sensor: str | None = None
    channel: str | None = None
    silent_s: float | None = None
    below: float = -math.inf
    above: float = math.inf
    margin: float = 0
    webhook: str | None = field(default=None, repr=False)
    topic: str | None = None

    @property
    def has_range(self) -> bool:
        return math.isfinite(self.below) or math.isfinite(self.above)

    def covers_device(self, name: str) -> bool:
        return _matches(name, self.device)

    def covers(self, sensor: Sensor) -> bool:
        named = self.sensor is None or _matches(sensor.observer_id, self.sensor)
        return named and self.covers_device(sensor.device or HOST)


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def rule_of(given: Mapping[str, Any], number: int) -> Rule:
    try:
        entries: dict[str, Any] = {"name": f"rule {number}"}
        entries.update(map(_entry, given.items()))
        return _checked(Rule(**entries))
    except GrainwireError as error:
        raise GrainwireError(f"rule {number}: {error}") from None


def _entry(item: tuple[str, Any]) -> tuple[str, Any]:
    key, value = item
    if key in _TEXTS:
        if not isinstance(value, str) or not value:
            raise GrainwireError(f"{key} is a text, not {brief(value)}")
        return key, checked_topic(value, "topic") if key == "topic" else value
    if key in _NUMBERS:
        try:
            if not isinstance(value, bool) and math.isfinite(float(value)):
                return key, float(value)
        except (ValueError, TypeError, OverflowError):
            pass
        raise GrainwireError(f"{key} is a number, not {brief(value)}")
    if key == "silent":
        if not (span := duration_ms(str(value))):
            raise GrainwireError(f'silent is a time such as "90s" or "10m", not {brief(value)}')
        return "silent_s", span / 1000
    keys = (*_TEXTS, *_NUMBERS, "silent")
    close = difflib.get_close_matches(key, keys, 1)
    advice = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(keys)}"
    raise GrainwireError(f"{brief(key)} is not a key of a rule; {advice}")


def _checked(rule: Rule) -> Rule:
    if not (rule.has_range or rule.silent_s):
        raise GrainwireError("it needs something to watch for: silent, below or above")
    if rule.has_range and rule.sensor is None:
        raise GrainwireError('below and above need a sensor, which may be a pattern such as "*"')
    if rule.margin < 0 or rule.below + rule.margin > rule.above - rule.margin:
        raise GrainwireError("no value is in range: below is the low limit, and above the high one")
    if not (rule.webhook or rule.topic):
        raise GrainwireError("it needs somewhere to report to: a webhook or a topic")
    if rule.webhook and not _is_url(rule.webhook):
        # It is not quoted back, since such a URL is often a secret.
        raise GrainwireError("its webhook is not an http:// or https:// URL")
    return rule


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        plain = text.isascii() and text.isprintable() and " " not in text
        return plain and url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
