"""What the gateway asks of the user's broker for other makers' devices, as they come and go."""

import threading
from contextlib import suppress
from pathlib import Path

import paho.mqtt.client as paho

from ..ingest.roster import Roster
from ..oms.errors import GrainwireError
from ..store.files import read_versioned, write_versioned
from . import topics

# The broker keeps a session's subscriptions, and cannot be asked for them. One left over from an
# earlier run could overlap a new one, and double its messages.
_FILE = "subscriptions.json"


class Subscriptions:
    def __init__(self, client: paho.Client, roster: Roster, data: Path) -> None:
        self._client, self._roster, self._path = client, roster, data / _FILE
        self._lock = threading.Lock()
        self._discovery: set[str] = set()
        self._followed: set[tuple[bytes, str]] = set()  # devices and their filters
        self._unanswered: dict[int | None, list[str]] = {}
        self._refused: set[str] = set()
        self._held: set[str] = set()
        with suppress(GrainwireError, OSError, TypeError):
            self._held = set(read_versioned(self._path, "filters"))

    @property
    def is_waiting(self) -> bool:
        return bool(self._unanswered)

    def troubles(self) -> dict[bytes, str]:
        with self._lock:
            return {
                device: f"the broker does not let the gateway subscribe to {refused}"
                for refused in self._refused
                for device, pattern in self._followed
                if device and topics.overlap(pattern, refused)
            }

    def add_discovery(self, prefix: str) -> bool:
        """False if it was asked for before."""
        is_new = prefix not in self._discovery
        self._discovery = self._discovery | {prefix}
        self.follow()
        return is_new

    def follow(self, *, afresh: bool = False) -> None:
        """Subscribing again brings the retained messages again, which a new device needs."""
        sources = topics.foreign_sources(self._roster).items()
        wanted = {(device, pattern) for device, source in sources for pattern in source.topics}
        with self._lock:
            wanted |= {(b"", f"{p}{'/+' * n}/config") for p in self._discovery for n in (2, 3)}
            if afresh:
                self._unanswered, self._followed = {}, set()
            elif wanted == self._followed:
                return
            filters = topics.disjoint(pattern for _, pattern in wanted)
            added = {pattern for _, pattern in wanted - self._followed}
            due = [
                one
                for one in sorted(filters)
                if one not in self._held or any(topics.overlap(one, new) for new in added)
            ]
            if due:
                _, number = self._client.subscribe([(one, 1) for one in due])
                self._unanswered[number] = due
            if gone := self._held - filters:
                self._client.unsubscribe(sorted(gone))
            if filters != self._held:
                with suppress(OSError):
                    write_versioned(self._path, {"filters": sorted(filters)})
            self._held, self._followed = filters, wanted
            self._refused &= filters

    def take_answer(self, number: int, failures: list[bool]) -> bool:
        """Whether it answers one of these subscriptions."""
        with self._lock:
            asked = self._unanswered.pop(number, [])
            self._refused -= set(asked)
            self._refused |= {one for one, failed in zip(asked, failures, strict=False) if failed}
            return bool(asked)
