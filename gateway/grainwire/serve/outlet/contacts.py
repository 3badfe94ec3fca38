"""When each enrolled device was last heard, by the monotonic clock."""

import time
from collections import defaultdict, deque

from ...oms.grain import read_trusted
from ...service.control import live_state
from ...store.devices import IMPORTED
from ...store.readings.sensor import Reading
from ...store.sqlite.folder import DataFolder
from ...times import now_ms

_LOOK_S = 1
_PAUSE_S = 10
_LEAST_PATIENCE_S = 60  # a board that polls speaks every 20 s
_HISTORY_MS = 3_600_000


def news(readings: list[Reading]) -> list[Reading]:
    """A board's old reading is a backlog. One with no device has come from a file."""
    since = now_ms() - _HISTORY_MS
    return [reading for reading in readings if reading.sensor.device or reading.time_ms > since]


class Contacts:
    def __init__(self, folder: DataFolder) -> None:
        self.enrolled: dict[str, str] = {}  # names, by id
        self.gone: set[str] = set()  # the names of revoked devices
        self.readings: list[Reading] = []  # each sensor's newest, of those in this step
        self._folder = folder
        self._feed = folder.feed()
        self._started = time.monotonic()
        self._looked = self._revision = -1.0
        self._heard: dict[str, float] = {}
        self._frames: dict[str, object] = {}
        self._pauses: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=8))

    def step(self) -> None:
        self.readings = news(self._feed.poll(last_only=True))
        now = time.monotonic()
        if (revision := self._folder.devices.revision()) != self._revision:
            devices = self._folder.devices.all()
            self.enrolled = {d.id.hex(): d.name for d in devices if d.revoked_ms is None}
            self.gone = {d.name for d in devices if not d.imported} - {*self.enrolled.values()}
            self._revision = revision
        for reading in self.readings:
            self._hear(reading.sensor.device or "", now)
        if now - self._looked >= _LOOK_S:  # a heartbeat is never written down
            self._looked = now
            for device, last in (live_state(self._folder.path) or {}).get("devices", {}).items():
                if self._frames.get(device) != (frame := (last["boot"], last["uptime_ms"])):
                    self._frames[device] = frame
                    self._hear(self.enrolled.get(device, ""), now)

    def silence_s(self, name: str) -> float:
        """A gateway that was off heard nothing, so this counts from its start at most."""
        return time.monotonic() - self._heard.get(name, self._started)

    def is_online(self, name: str) -> bool:
        """A board that sleeps between readings has three of its longest recent pauses."""
        patience = max(_LEAST_PATIENCE_S, 3 * max(self._pauses[name], default=0))
        return name in self._heard and self.silence_s(name) < patience

    def last_readings(self) -> list[Reading]:
        """Of the sensors that the store knows, but for those that only files have brought."""
        series, names = self._folder.series, {None, *self.enrolled.values()}
        found = series.latest_of([sensor for sensor in series.sensors() if sensor.device in names])
        return [reading for reading in found if not _is_imported(reading)]

    def _hear(self, name: str, now: float) -> None:
        if (pause := now - self._heard.get(name, now)) > _PAUSE_S:
            self._pauses[name].append(pause)
        self._heard[name] = now


def _is_imported(reading: Reading) -> bool:
    context = read_trusted(reading.grain).fields.get("context")
    return isinstance(context, dict) and str(context.get("gw:boot")).startswith(IMPORTED.hex())
