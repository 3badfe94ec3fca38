"""The outlets' thread. It follows the store, so ingest never waits for it."""

import json
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack

from ...oms.errors import GrainwireError
from ...service.gateway import Settings
from ...store.readings.sensor import Reading
from ...store.sqlite.folder import DataFolder
from .alert_history import Report
from .alert_settings import Alert
from .alerts import Alerts
from .contacts import Contacts, news
from .home_assistant import HomeAssistant
from .messages import HOST, reading_message, topic_level
from .publisher import Publisher

_STEP_S = 0.2
_LONGEST_REST_S = 2
# JSON messages in a step. The embedded broker shares this process with ingest, and is slower.
_PACE, _EMBEDDED_PACE = 1000, 100
_log = logging.getLogger(__name__)


class JsonTopics:
    """What the broker cannot take yet waits in the store, so a backlog is late but whole."""

    def __init__(self, folder: DataFolder, publisher: Publisher, prefix: str, pace: int) -> None:
        """`pace` is the most messages in a step."""
        self._feed = folder.feed()
        self._publisher, self._prefix, self._pace = publisher, prefix, pace
        self._waiting: deque[Reading] = deque()

    def step(self) -> None:
        room = min(self._publisher.room(), self._pace)
        if len(self._waiting) < room:
            self._waiting += news(self._feed.poll(room))
        for _ in range(min(room, len(self._waiting))):
            reading = self._waiting.popleft()
            names = (reading.sensor.device or HOST, reading.sensor.observer_id)
            topic = "/".join((self._prefix, *map(topic_level, names)))
            self._publisher.publish(topic, json.dumps(reading_message(reading)))


class Outlets:
    failure = None
    ready = True

    def __init__(
        self, settings: Settings, discovery: str | None, topics: str | None, alerts: list[Alert]
    ) -> None:
        """`discovery` and `topics` are the prefixes for Home Assistant and for JSON."""
        self._settings, self._alerts = settings, alerts
        self._discovery, self._topics = discovery, topics
        self._publishes = bool(discovery or topics or any(alert.topic for alert in alerts))
        if self._publishes and not (settings.broker or settings.listen or settings.listen_tls):
            raise GrainwireError("publishing to topics needs a broker: add --broker or --listen")
        self._stopping = threading.Event()
        self._stack = ExitStack()
        self._at_work: Alerts | None = None

    def start(self) -> None:
        settings, stack = self._settings, self._stack
        folder = stack.enter_context(DataFolder(settings.data))
        publisher, contacts = Publisher(settings, folder.keys), Contacts(folder)
        # Each step, and the share of the time that it may take while there is a backlog to follow.
        steps: dict[Callable[[], None], float] = {}
        if self._alerts or self._discovery:
            steps[contacts.step] = math.inf
        if self._alerts:
            self._at_work = alerts = Alerts(folder, contacts, publisher, self._alerts)
            stack.callback(alerts.stop)
            steps[alerts.judge] = 0.15
            steps[alerts.step] = math.inf
        if self._discovery:
            home = HomeAssistant(folder, contacts, publisher, self._discovery)
            stack.callback(home.stop)
            steps[home.step] = math.inf
        if self._topics:
            pace = _PACE if settings.broker else _EMBEDDED_PACE
            steps[JsonTopics(folder, publisher, self._topics, pace).step] = 0.05
        if self._publishes:
            publisher.start()
            stack.callback(publisher.stop)
        thread = threading.Thread(target=self._run, args=(steps,), daemon=True)
        thread.start()
        stack.callback(thread.join)

    def stop(self) -> None:
        self._stopping.set()
        self._stack.close()

    def alert_states(self) -> list[Report]:
        return self._at_work.states if self._at_work else []

    def describe(self) -> str:
        parts = (
            self._discovery and f"Home Assistant discovery under {self._discovery}/",
            self._topics and f"JSON under {self._topics}/",
            self._alerts and f"{len(self._alerts)} alert{'s' * (len(self._alerts) > 1)}",
        )
        return ", ".join(part for part in parts if part)

    def _run(self, shares: dict[Callable[[], None], float]) -> None:
        due = dict.fromkeys(shares, 0.0)
        last_trouble = ""
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(_STEP_S)  # a last round takes the last commit
            for step, share in shares.items():
                if (start := time.monotonic()) < due[step] and not stopping:
                    continue
                try:
                    step()
                except Exception as error:  # one outlet's fault must not silence the others
                    if repr(error) != last_trouble:
                        unexpected = not isinstance(error, GrainwireError | OSError)
                        _log.error("an outlet failed: %s", error, exc_info=unexpected)
                    last_trouble = repr(error)
                due[step] = start + min((time.monotonic() - start) / share, _LONGEST_REST_S)
