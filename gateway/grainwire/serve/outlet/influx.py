"""Every reading to InfluxDB, at least once. A point that is written again replaces itself.

A point that InfluxDB refuses for good, such as one older than its retention, is logged and left
out.
"""

import io
import json
import logging
import math
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import cast
from urllib.parse import parse_qs, unquote, urlsplit

from ...exchange import as_line_protocol, exporting
from ...oms.errors import GrainwireError
from ...store.database import DamagedError
from ...store.readings.sensor import Reading
from ...store.sqlite.feed import LocalFeed
from ...store.sqlite.folder import DataFolder
from .posting import Target, basic_login, is_url

_SETTING = "influx_position"
_VERSION = 1
_PATHS = {"db": "/write", "bucket": "/api/v2/write"}
_PARAMETERS = {*_PATHS, "rp", "org", "orgID"}
_BATCH = 5000  # readings, as InfluxDB advises
_STEP_S = 1
_LONGEST_WAIT_S = 10
_SHARE = 0.5  # of the processor's time during a backlog, since ingest is in this process too
_SAVE_S = 300  # to spare the card. After a kill, what came since is sent again
_STOP_S = 3
_log = logging.getLogger(__name__)


def write_target(url: str, token: str | None) -> Target:
    """`token` is the password where the URL names a user. No message quotes either."""
    parts = urlsplit(url if is_url(url) else "")
    given = parse_qs(parts.query).keys()
    paths = [path for name, path in _PATHS.items() if name in given]
    if len(paths) != 1 or given - _PARAMETERS:
        raise GrainwireError(
            "--influx is http[s]://HOST:PORT?db=NAME for InfluxDB 1, or"
            " http[s]://HOST:PORT?org=NAME&bucket=NAME for 2, with the token in --influx-token-file"
        )
    headers = {"Content-Type": "text/plain; charset=utf-8"}
    if token and parts.username:
        headers["Authorization"] = basic_login(f"{unquote(parts.username)}:{token}")
    elif token is not None:
        if not ((token := token.strip()) and token.isascii() and token.isprintable()):
            raise GrainwireError("InfluxDB's token is one line of ASCII text")
        headers["Authorization"] = f"Token {token}"
    path = parts.path.rstrip("/").removesuffix(paths[0]) + paths[0]
    return Target(parts._replace(path=path).geturl(), headers)


class Points:
    """The store's new readings as lines, from where InfluxDB last had them all."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._feed = cast(LocalFeed, folder.feed())
        saved = json.loads(folder.database.setting(_SETTING) or "{}")
        if saved.get("version", _VERSION) > _VERSION:
            raise GrainwireError("a newer grainwire has written to InfluxDB: upgrade this one")
        self._saved = saved.get("position")
        self._delivered = self._saved or self._feed.position
        self._feed.resume(self._delivered)
        latest = []
        with suppress(DamagedError):  # the gateway must start all the same
            latest = folder.series.latest_of(folder.series.sensors())
        self._newest_ms = {reading.sensor.key: reading.time_ms for reading in latest}
        self._lines: list[bytes] = []

    def batch(self) -> list[bytes]:
        """The same lines until they are `delivered`."""
        if not self._lines:
            try:
                with self._folder.database.snapshot():
                    self._lines = self._read()
            except Exception:  # the feed may have gone past readings that it never gave
                self._feed.resume(self._delivered)
                raise
        return self._lines

    def delivered(self) -> None:
        self._lines, self._delivered = [], self._feed.position

    def save(self) -> None:
        if self._delivered != self._saved:
            kept = {"version": _VERSION, "position": self._delivered}
            with self._folder.database.transaction():
                self._folder.database.set(_SETTING, json.dumps(kept))
            self._saved = self._delivered

    def _read(self) -> list[bytes]:
        by_sensor, lines, lens = defaultdict(list), io.BytesIO(), self._folder.lens()
        for reading in self._feed.poll(_BATCH):
            by_sensor[reading.sensor.key].append(reading)
        for readings in by_sensor.values():
            grains = (reading.grain for reading in self._with_ties(readings))
            as_line_protocol.write(lines, exporting.rows(grains, lens))
        return lines.getvalue().splitlines(keepends=True)

    def _with_ties(self, readings: list[Reading]) -> list[Reading]:
        """A sensor's readings of one millisecond must be written together, or they overwrite each
        other. So where some may have gone before, all of that millisecond come from the store."""
        sensor = readings[0].sensor
        newest = self._newest_ms.get(sensor.key, math.inf)
        found = [reading for reading in readings if reading.time_ms > newest]
        if late := {reading.time_ms for reading in readings if reading.time_ms <= newest}:
            stored = self._folder.series.readings(sensor, min(late), max(late) + 1)
            found += (reading for reading in stored if reading.time_ms in late)
        times = (reading.time_ms for reading in readings)
        self._newest_ms[sensor.key] = max(self._newest_ms.get(sensor.key, 0), *times)
        return sorted(found, key=lambda reading: reading.time_ms)


class InfluxOutlet:
    """It has its own thread, so that a slow InfluxDB holds up no alert."""

    failure = None
    ready = True

    def __init__(self, data: Path, target: Target) -> None:
        self._data, self._target = data, target
        self._name = f"InfluxDB at {target.host}"
        self._trouble = ""
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        folder = DataFolder(self._data, busy_s=_STOP_S)
        points = Points(folder)
        with suppress(GrainwireError):  # on a full disk the gateway must still start
            points.save()
        self._thread = threading.Thread(target=self._run, args=(folder, points), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join(_STOP_S)

    def describe(self) -> str:
        return self._name + (self._trouble and f" (readings wait: {self._trouble})")

    def _run(self, folder: DataFolder, points: Points) -> None:
        wait_s, saved_at, stopping = 0.0, time.monotonic(), False
        with folder:
            while not stopping:
                stopping = self._stopping.wait(wait_s)  # a last round takes the last commit
                start = time.thread_time()
                if self._step(points) >= _BATCH:
                    wait_s = (time.thread_time() - start) * (1 / _SHARE - 1)
                else:
                    wait_s = min(wait_s + _STEP_S, _LONGEST_WAIT_S) if self._trouble else _STEP_S
                if stopping or time.monotonic() - saved_at >= _SAVE_S:
                    saved_at = time.monotonic()
                    with suppress(GrainwireError):  # more is then sent again, and that is all
                        points.save()

    def _step(self, points: Points) -> int:
        """Returns how many lines it sent."""
        try:
            if lines := points.batch():
                self._write(lines)
            points.delivered()
        except Exception as error:  # whatever it is, the readings wait and the outlet goes on
            if str(error) != self._trouble:
                unexpected = not isinstance(error, GrainwireError)
                _log.warning("%s: %s; readings wait", self._name, error, exc_info=unexpected)
            self._trouble = str(error)
            return 0
        if self._trouble:
            _log.info("%s takes readings again", self._name)
        self._trouble = ""
        return len(lines)

    def _write(self, lines: list[bytes]) -> None:
        """Only a point that InfluxDB refuses for itself is given up. Any other refusal may pass."""
        status, said = self._target.post(b"".join(lines))
        if status == 204:
            return
        is_partial = status in (400, 422) and "partial write" in said  # it has kept the rest
        if not (is_partial or status == 413 or (status == 400 and "unable to parse" in said)):
            raise GrainwireError(f"status {status} {said[:200]!a}" if status else said)
        if is_partial or len(lines) == 1:
            _log.error("%s refused some points: status %s %a", self._name, status, said)
        else:
            self._write(lines[: len(lines) // 2])
            self._write(lines[len(lines) // 2 :])
