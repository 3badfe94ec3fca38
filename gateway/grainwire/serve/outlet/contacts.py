"""The devices as the outlets know them: by call sign, which a rename leaves alone.

It notes when each was last heard, by the monotonic clock. The host's own call sign is "".
"""

import json
import time
from collections import defaultdict, deque
from contextlib import suppress

from ...oms.fields import context_of
from ...oms.grain import read_trusted
from ...service.control import live_state
from ...store.database import StoreError
from ...store.devices import IMPORTED, Device
from ...store.readings.sensor import Reading
from ...store.sqlite.folder import DataFolder
from ...times import now_ms
from .messages import HOST

_LOOK_S = 1
_PAUSE_S = 10
_LEAST_PATIENCE_S = 60  # a board that polls speaks every 20 s
_HISTORY_MS = 3_600_000
_SETTING = "outlet_names_v1"  # a removed device leaves no name behind, but the outlets need it


def news(readings: list[Reading]) -> list[Reading]:
    """A board's old reading is a backlog. One with no device has come from a file."""
    since = now_ms() - _HISTORY_MS
    return [reading for reading in readings if reading.sensor.device or reading.time_ms > since]


class Contacts:
    def __init__(self, folder: DataFolder) -> None:
        self.enrolled: dict[str, Device] = {}
        self.gone: set[str] = set()  # revoked or removed
        # By name, present or former.
        self.signs: dict[str, str] = json.loads(folder.database.setting(_SETTING) or "{}")
        self.revision = -1
        self.readings: list[Reading] = []  # each sensor's newest, of those in this step
        self._folder = folder
        self._feed = folder.feed()
        self._started = time.monotonic()
        self._looked = -1.0
        self._joined: dict[bytes, float] = {}
        self._heard: dict[str, float] = {}
        self._frames: dict[str, object] = {}
        self._pauses: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=8))

    def step(self) -> None:
        self.readings = news(self._feed.poll(last_only=True))
        self.refresh()
        now = time.monotonic()
        for reading in self.readings:
            self._hear(self.sign_of(reading.sensor.device), now)
        if now - self._looked >= _LOOK_S:  # a heartbeat is never written down
            self._looked = now
            heard = (live_state(self._folder.path) or {}).get("devices", {})
            for sign, device in self.enrolled.items():
                last = heard.get(key := device.id.hex())
                if last and self._frames.get(key) != (frame := (last["boot"], last["uptime_ms"])):
                    self._frames[key] = frame
                    self._hear(sign, now)

    def refresh(self) -> None:
        """Call it after a feed's poll, and every name in those readings is known."""
        if (revision := self._folder.devices.revision()) == self.revision:
            return
        devices = [device for device in self._folder.devices.all() if not device.imported]
        self.enrolled = {one.call_sign: one for one in devices if one.revoked_ms is None}
        now, before = time.monotonic(), dict(self.signs)
        self._joined = {one.id: self._joined.get(one.id, now) for one in devices}
        for device in sorted(devices, key=lambda one: one.enrolled_ms):
            self.signs |= dict.fromkeys(device.names, device.call_sign)
        self.signs |= {one.name: sign for sign, one in self.enrolled.items()}
        self.gone = {*self.signs.values(), *before.values(), *self.gone} - {*self.enrolled}
        self.revision = revision
        for sign in self.gone:
            self._heard.pop(sign, None)
        if self.signs != before:
            with suppress(StoreError), self._folder.database.transaction():
                self._folder.database.set(_SETTING, json.dumps(self.signs))

    def sign_of(self, name: str | None) -> str:
        return self.signs.get(name, name) if name else ""

    def name_of(self, sign: str) -> str:
        return self.enrolled[sign].name if sign in self.enrolled else sign or HOST

    def expected_since(self, sign: str) -> float:
        """Nothing could be heard before the gateway's start, nor before a board's enrolment."""
        return self._joined[self.enrolled[sign].id] if sign in self.enrolled else self._started

    def heard_at(self, sign: str) -> float | None:
        return self._heard.get(sign)

    def is_online(self, sign: str) -> bool:
        """A board that sleeps between readings has three of its longest recent pauses."""
        patience = max(_LEAST_PATIENCE_S, 3 * max(self._pauses[sign], default=0))
        return sign in self._heard and time.monotonic() - self._heard[sign] < patience

    def last_readings(self) -> list[Reading]:
        """Of the sensors that the store knows, but for those that only files have brought."""
        series, names = self._folder.series, {None, *(one.name for one in self.enrolled.values())}
        found = series.latest_of([sensor for sensor in series.sensors() if sensor.device in names])
        return [reading for reading in found if not _is_imported(reading)]

    def _hear(self, sign: str, now: float) -> None:
        if (pause := now - self._heard.get(sign, now)) > _PAUSE_S:
            self._pauses[sign].append(pause)
        self._heard[sign] = now


def _is_imported(reading: Reading) -> bool:
    context = context_of(read_trusted(reading.grain).fields)
    return str(context.get("gw:boot")).startswith(IMPORTED.hex())
