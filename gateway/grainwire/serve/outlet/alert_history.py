"""The alerts' reports, kept in two files of JSON lines beside the database.

A report is one short append with no sync, so the card is spared, and a store that is full or
damaged holds no alert up. When the newer file is full, it takes the older one's place.
"""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...store.sqlite.folder import DataFolder

Report = dict[str, Any]

FILE_BYTES = 128 << 10  # about 600 reports
_MAX_TEXT = 300  # characters; a state's text is the board's own
_KEPT = ("alert", "event", "firing", "time_ms", "device", "sensor")
_log = logging.getLogger(__name__)


def summary(report: Report) -> Report:
    return {name: report[name] for name in _KEPT} | {"text": report["text"][:_MAX_TEXT]}


class AlertHistory:
    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._newer = folder.own_folder("alerts-v1.jsonl")
        self._older = folder.own_folder("alerts-v1.older.jsonl")

    def add(self, report: Report, device: bytes | None) -> None:
        # The line break comes first, so that a line torn by a power cut spoils no other.
        line = "\n" + json.dumps(summary(report) | {"id": device and device.hex()})
        try:
            with open(os.open(self._newer, os.O_WRONLY | os.O_CREAT, 0o600), "a") as file:
                file.write(line)
                is_full = file.tell() >= FILE_BYTES
            if is_full:
                self._newer.replace(self._older)
        except OSError as error:
            _log.error("a report is missing from the alerts' history: %s", error)

    def reports(self) -> list[Report]:
        """Newest first, under their devices' present names. A removed device's are left out."""
        devices = {device.id.hex(): device for device in self._folder.devices.ever()}
        found = []
        for device_id, report in (*_read(self._older), *_read(self._newer)):
            if (device := devices.get(device_id)) is None:
                found.append(report)
            elif not device.removed:
                found.append(report | {"device": device.name})
        return found[::-1]


def _read(path: Path) -> Iterator[tuple[Any, Report]]:
    with suppress(FileNotFoundError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):
                kept = json.loads(line)
                yield kept["id"], summary(kept)
