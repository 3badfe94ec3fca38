"""Alerts at work: each reports a silent device, a value out of range or a state, and its end.

A backlog is judged by its own times. The host's own sensors have the device `host`, and their
readings count only while under an hour old. Silence counts from the gateway's start or the device's
enrolment, whichever is later.
"""

import json
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from itertools import groupby, product
from typing import NamedTuple

from ...store.database import DamagedError
from ...store.readings.kinds import STATE
from ...store.readings.sensor import Reading, Sensor
from ...store.sqlite.folder import DataFolder
from ...times import format_time, now_ms
from .alert_history import AlertHistory, Report, summary
from .alert_settings import Alert
from .conditions import Condition, Finding, spoken
from .contacts import Contacts, news
from .couriers import Courier, Notifier, Webhook
from .messages import reading_message
from .publisher import Publisher

# A value that hovers at its limit gets so many reports at once, and then one in each interval.
_BURST = 10
_INTERVAL_S = 60
_CATCH_UP_S = 30  # for the rest of a backlog to come, and perhaps end a state that it began
_READINGS_A_STEP = 5000
_MAX_UNPUBLISHED = 1000
_log = logging.getLogger(__name__)


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _watched(alert: Alert) -> str:
    """In words. Where it reports is left out, since a URL may hold a token."""
    device = "any device" if alert.device == "*" else alert.device
    sensor = "any sensor" if alert.sensor == "*" else alert.sensor
    limits = {"below": alert.below, "above": alert.above}
    wrong = [f"{side} {limit:.15g}" for side, limit in limits.items() if math.isfinite(limit)]
    value = " or ".join(wrong or alert.state)
    if value:
        value = f"changes by {value} in {spoken(alert.per_ms)}" if alert.per_ms else f"is {value}"
        value += f" for {spoken(alert.for_ms)}" if alert.for_ms else ""
    silence = f"is silent for {spoken(alert.silent_ms)}" if alert.silent_ms else ""
    subject = " ".join(filter(None, (sensor, alert.channel, sensor and "of", device)))
    return f"{subject} {', or '.join(filter(None, (value, silence)))}"


class _Key(NamedTuple):
    sign: str
    sensor: str
    unit: str = ""
    channel: str | None = None  # None for a silence


class _Wait(NamedTuple):
    """A value is wrong, but not yet for long enough."""

    since_ms: int
    due: float  # by the monotonic clock, for a state, which holds with no further reading
    reading: Reading
    finding: Finding


@dataclass
class _State:
    condition: Condition
    wrong: bool = False
    reported: bool = False
    report: Report | None = None  # of the last change
    credit: float = _BURST
    newest_ms: int = 0
    wait: _Wait | None = None


class Watch:
    """One alert. It reports each change once: into trouble, and out of it."""

    def __init__(self, alert: Alert, contacts: Contacts, send: Callable[[Report], None]) -> None:
        self.alert = alert
        self._contacts, self._send = contacts, send
        self._states: dict[_Key, _State] = {}
        self._stepped = time.monotonic()
        self._revision = contacts.revision
        self._heard: dict[_Key, float | None] = {}
        self._has_matched = False

    def covers(self, sensor: Sensor) -> bool:
        named = self.alert.sensor is None or _matches(sensor.observer_id, self.alert.sensor)
        return named and self.covers_device(self._contacts.sign_of(sensor.device))

    def covers_device(self, sign: str) -> bool:
        """A name follows its device through a rename, until another device takes it."""
        contacts, wanted = self._contacts, self.alert.device
        named = contacts.signs.get(wanted) == sign or _matches(contacts.name_of(sign), wanted)
        return named and sign not in contacts.gone

    def recall(self, reading: Reading) -> None:
        """A sensor's last reading from before the start. A state may never be sent again."""
        sensor = reading.sensor
        self._heard.setdefault(_Key(self._contacts.sign_of(sensor.device), sensor[1]), None)
        if self.alert.judges_values and self._holds(sensor):
            self.judge(reading)

    def judge(self, reading: Reading) -> None:
        alert, sensor = self.alert, reading.sensor
        sign = self._contacts.sign_of(sensor.device)
        needs_order = self._holds(sensor) or alert.for_ms or alert.per_ms
        for channel in reading.texts:
            if alert.channel not in (None, channel):
                continue
            state = self._state(key := _Key(sign, sensor.observer_id, sensor.unit, channel))
            if needs_order:
                if reading.time_ms < state.newest_ms:
                    continue
                state.newest_ms = min(reading.time_ms, now_ms())
            if finding := state.condition.judge(reading, state.wrong):
                self._follow(key, state, reading, finding)

    def step(self, is_up_to_date: bool = True) -> None:
        """Unless every stored reading has been judged, one of them may yet end a wait."""
        now, contacts = time.monotonic(), self._contacts
        if self._revision != contacts.revision:
            self._revision = contacts.revision
            self._states = {k: one for k, one in self._states.items() if self.covers_device(k.sign)}
            self._heard = {k: one for k, one in self._heard.items() if self.covers_device(k.sign)}
        if self.alert.silent_ms:
            self._judge_silences(now)
        for key, state in self._states.items():
            if state.wait and is_up_to_date and now >= state.wait.due:
                self._change_of_value(key, state, state.wait.reading, state.wait.finding)
            state.credit = min(_BURST, state.credit + (now - self._stepped) / _INTERVAL_S)
            self._report(state)
        self._stepped = now

    def firing(self) -> list[Report]:
        """What is wrong now, whether or not its report has been let through."""
        return [
            summary(state.report) | {"device": self._contacts.name_of(key.sign)}
            for key, state in self._states.items()
            if state.wrong and state.report
        ]

    def _holds(self, sensor: Sensor) -> bool:
        """Whether a value stands until the next. Any other may be a stray, and needs a second."""
        return bool(self.alert.state) or sensor.kind == STATE

    def _follow(self, key: _Key, state: _State, reading: Reading, finding: Finding) -> None:
        for_ms, holds, wait = self.alert.for_ms, self._holds(reading.sensor), state.wait
        since_ms = wait.since_ms if wait else reading.time_ms
        has_lasted = reading.time_ms - since_ms >= for_ms
        if not finding.wrong:
            if wait and holds and has_lasted:  # it began and ended within a backlog
                self._change_of_value(key, state, wait.reading, wait.finding)
            if state.wrong:
                self._change_of_value(key, state, reading, finding)
            state.wait = None
        elif not state.wrong and has_lasted:
            self._change_of_value(key, state, reading, finding)
        elif not (state.wrong or wait):
            left_s = (for_ms - max(0, now_ms() - since_ms)) / 1000
            due = time.monotonic() + max(left_s, min(for_ms / 1000, _CATCH_UP_S))
            state.wait = _Wait(since_ms, due if holds else math.inf, reading, finding)

    def _judge_silences(self, now: float) -> None:
        limit_s = self.alert.silent_ms / 1000
        for key, heard in self._last_heard().items():
            state = self._state(key)
            silence_s = now - max(heard or -math.inf, self._contacts.expected_since(key.sign))
            if not state.wrong and silence_s >= limit_s:
                words = f"has been silent for {spoken(silence_s * 1000)}"
                self._change(key, state, "silent", words, {})
            elif state.wrong and heard is not None and now - heard < limit_s:
                self._change(key, state, "back", "is back", {})

    def _last_heard(self) -> dict[_Key, float | None]:
        alert, contacts, now = self.alert, self._contacts, time.monotonic()
        if alert.sensor is None:
            signs = filter(self.covers_device, contacts.enrolled)
            found = {_Key(sign, ""): contacts.heard_at(sign) for sign in signs}
            is_known = alert.device == "*" or any(_matches(n, alert.device) for n in contacts.signs)
        else:
            for sensor in filter(self.covers, (one.sensor for one in contacts.readings)):
                self._heard[_Key(contacts.sign_of(sensor.device), sensor.observer_id)] = now
            found = dict(self._heard)
            is_known = self._has_matched = self._has_matched or bool(found)
        # What an alert names and has never spoken is silent too, if only through a typing mistake.
        absent = _Key(contacts.sign_of(alert.device), alert.sensor or "")
        if (not is_known or absent in self._states) and absent.sign not in contacts.gone:
            found.setdefault(absent, now if is_known else None)
        return found

    def _state(self, key: _Key) -> _State:
        if key not in self._states:
            self._states[key] = _State(Condition(self.alert, key.channel or ""))
        return self._states[key]

    def _change_of_value(self, key: _Key, state: _State, reading: Reading, found: Finding) -> None:
        alert = self.alert
        events = ("state_ended", "state_began") if alert.state else ("in_range", "out_of_range")
        lasted = f", for {spoken(alert.for_ms)}" if found.wrong and alert.for_ms else ""
        more = reading_message(reading) | {"channel": key.channel or None, "value": found.value}
        self._change(key, state, events[found.wrong], found.words + lasted, more)

    def _change(self, key: _Key, state: _State, event: str, words: str, more: Report) -> None:
        state.wrong, state.wait = not state.wrong, None
        name, device, now = self.alert.name, self._contacts.name_of(key.sign), now_ms()
        text = " ".join(filter(None, (device, key.sensor, key.channel, words)))
        state.report = {"alert": name, "rule": name, "event": event, "firing": state.wrong}
        state.report |= {"text": text, "time": format_time(now), "time_ms": now}
        state.report |= {"device": device, "sensor": key.sensor or None} | more
        self._report(state)

    def _report(self, state: _State) -> None:
        if state.report and state.reported != state.wrong and state.credit >= 1:
            state.reported = state.wrong
            state.credit -= 1
            self._send(state.report)


class Alerts:
    """The gateway's alerts, joined to the readings and to where they report."""

    def __init__(
        self, folder: DataFolder, contacts: Contacts, publisher: Publisher, alerts: list[Alert]
    ) -> None:
        self._contacts, self._publisher = contacts, publisher
        self._history = AlertHistory(folder)
        services = {url for alert in alerts for url in alert.notify}
        self._services = {url: Courier(Notifier(url)) for url in services}
        self._webhooks = {
            (url, headers): Courier(Webhook(url, dict(headers)))
            for url, headers in {(alert.webhook, alert.headers) for alert in alerts}
            if url
        }
        self._watches = [Watch(alert, contacts, partial(self._send, alert)) for alert in alerts]
        self._judges = [watch for watch in self._watches if watch.alert.judges_values]
        self._unpublished: deque[tuple[str, str]] = deque(maxlen=_MAX_UNPUBLISHED)
        self._is_up_to_date = True
        with suppress(DamagedError):
            contacts.refresh()
        with folder.database.snapshot():  # so that the feed has only what is newer
            self._feed = folder.feed()
            with suppress(DamagedError):  # the gateway must start all the same
                self._recall(contacts.last_readings())
        self.states = self._states()  # replaced whole, so any thread may read it

    def stop(self) -> None:
        for courier in (*self._services.values(), *self._webhooks.values()):
            courier.stop()

    def judge(self) -> None:
        readings = self._feed.poll(_READINGS_A_STEP) if self._judges else []
        self._is_up_to_date = len(readings) < _READINGS_A_STEP
        self._contacts.refresh()
        for sensor, run in groupby(news(readings), lambda reading: reading.sensor):
            watches = [watch for watch in self._judges if watch.covers(sensor)]
            for reading, watch in product(run, watches):
                watch.judge(reading)

    def step(self) -> None:
        for watch in self._watches:
            watch.step(self._is_up_to_date)
        self.states = self._states()
        while self._unpublished and self._publisher.room():
            self._publisher.publish(*self._unpublished.popleft(), qos=1)

    def _states(self) -> list[Report]:
        return [
            {"name": one.alert.name, "watches": _watched(one.alert), "firing": one.firing()}
            for one in self._watches
        ]

    def _recall(self, last: list[Reading]) -> None:
        for watch in self._watches:
            alert, covered = watch.alert, [one for one in last if watch.covers(one.sensor)]
            for reading in covered:
                watch.recall(reading)
            if alert.sensor is None and not any(map(watch.covers_device, self._contacts.enrolled)):
                _log.warning("%s: no enrolled device matches %r yet", alert.name, alert.device)
            elif alert.sensor and not covered:
                _log.warning("%s: no sensor matches %r yet", alert.name, alert.sensor)

    def _send(self, alert: Alert, report: Report) -> None:
        """Every report passes here."""
        _log.warning("%s: %r", alert.name, report["text"])
        device = self._contacts.enrolled.get(self._contacts.sign_of(report["device"]))
        self._history.add(report, device.id if device else None)
        for url in alert.notify:
            self._services[url].send(report)
        if alert.webhook:
            self._webhooks[alert.webhook, alert.headers].send(report)
        if alert.topic:
            self._unpublished.append((alert.topic, json.dumps(report)))
