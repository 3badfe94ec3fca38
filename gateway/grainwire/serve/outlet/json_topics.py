"""Every reading as JSON, on a topic for each sensor."""

import json
from collections import deque

from ...store.folder import DataFolder
from ...store.series.sensor import Reading
from .contacts import news
from .messages import HOST, reading_message, topic_level
from .publisher import Publisher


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
