"""The gateway's rules, joined to the readings and to where they report."""

import json
import logging
from collections import deque
from functools import partial

from ...store.folder import DataFolder
from .contacts import Contacts, news
from .publisher import Publisher
from .rule import Rule
from .watch import Report, Watch
from .webhook import Webhook

_READINGS_A_STEP = 5000
_MAX_UNPUBLISHED = 1000
_log = logging.getLogger(__name__)


class Rules:
    def __init__(
        self, folder: DataFolder, contacts: Contacts, publisher: Publisher, rules: list[Rule]
    ) -> None:
        self._contacts, self._publisher = contacts, publisher
        self._feed = folder.feed()
        self._watches = [Watch(rule, contacts, partial(self._send, rule)) for rule in rules]
        self._ranges = [watch for watch in self._watches if watch.rule.has_range]
        self._webhooks = {url: Webhook(url) for url in {rule.webhook for rule in rules} if url}
        self._unpublished: deque[tuple[str, str]] = deque(maxlen=_MAX_UNPUBLISHED)
        self._begun = False

    def stop(self) -> None:
        for webhook in self._webhooks.values():
            webhook.stop()

    def judge(self) -> None:
        for reading in news(self._feed.poll(_READINGS_A_STEP)) if self._ranges else ():
            for watch in self._ranges:
                if watch.rule.covers(reading.sensor):
                    watch.judge(reading)

    def step(self) -> None:
        if not self._begun:
            self._begin()
        for watch in self._watches:
            watch.step()
        while self._unpublished and self._publisher.room():
            self._publisher.publish(*self._unpublished.popleft(), qos=1)

    def _begin(self) -> None:
        sensors = [reading.sensor for reading in self._contacts.last_readings()]
        for watch in self._watches:
            for sensor in sensors:
                watch.expect(sensor)
            rule = watch.rule
            if rule.sensor is None and not any(
                map(rule.covers_device, self._contacts.enrolled.values())
            ):
                _log.warning("%s: no enrolled device matches %r yet", rule.name, rule.device)
            elif rule.sensor and not any(map(rule.covers, sensors)):
                _log.warning("%s: no sensor matches %r yet", rule.name, rule.sensor)
        self._begun = True

    def _send(self, rule: Rule, report: Report) -> None:
        _log.warning("%s: %r", rule.name, report["text"])
        if rule.webhook:
            self._webhooks[rule.webhook].send(report)
        if rule.topic:
            self._unpublished.append((rule.topic, json.dumps(report)))
