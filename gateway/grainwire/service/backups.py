"""Backups on a schedule. A process of its own makes each, so that ingest does not wait for it."""

import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..times import format_time, now_ms

_LOOK_S = 60
_RETRY_S = 900
_NICENESS = 10

_log = logging.getLogger(__name__)


class Schedule(NamedTuple):
    folder: Path
    every_ms: int
    keep: int
    settings_file: Path | None


class Backups:
    ready = True
    failure = None  # readings are taken even if no backup can be made

    def __init__(self, data: Path, did: str, schedule: Schedule) -> None:
        self.trouble: str | None = None
        self._data = data
        self._schedule = schedule
        self._prefix = f"grainwire-{did[-8:]}-"  # several gateways may share the folder
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="backups", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def describe(self) -> str:
        return f"backups in {self._schedule.folder}"

    def _run(self) -> None:
        pause_s, every_s = 0.0, self._schedule.every_ms / 1000
        while not self._stopping.wait(pause_s):
            try:
                trouble = self._back_up_if_due()
            except OSError as error:
                trouble = f"{error.filename}: {error.strerror}"
            if trouble and trouble != self.trouble:
                _log.error("no backup was made: %s", trouble)
            self.trouble = trouble
            pause_s = min(_RETRY_S, every_s) if trouble else min(_LOOK_S, every_s / 4)

    def _back_up_if_due(self) -> str | None:
        """Backups are in order of their numbers, so that no wrong clock removes the newest."""
        folder, every_ms, keep, _ = self._schedule
        folder.mkdir(mode=0o700, exist_ok=True)
        older = sorted(folder.glob(f"{self._prefix}{'[0-9]' * 6}-*.db"))
        if older and abs(now_ms() - older[-1].stat().st_mtime * 1000) < every_ms:
            return None
        number = int(older[-1].name[len(self._prefix) :][:6]) + 1 if older else 1
        path = folder / f"{self._prefix}{number:06}-{format_time(now_ms())[:10]}.db"
        trouble = self._make(path)
        if path.exists():  # only a good one gets its name
            for spare in [*older, path][:-keep]:
                spare.unlink()
        return trouble

    def _make(self, path: Path) -> str | None:
        command = [sys.executable, "-m", "grainwire", "backup", str(path.absolute())]
        command.append(f"--data={self._data.absolute()}")
        if settings := self._schedule.settings_file:
            command.append(f"--config={settings.absolute()}")
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd=Path(__file__).parents[2],  # so that no module is taken from the user's folder
        ) as process:
            if hasattr(os, "setpriority"):
                os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
            while not self._stopping.is_set():
                with suppress(subprocess.TimeoutExpired):
                    said = process.communicate(timeout=0.2)[1].decode(errors="replace")
                    last = said.strip().rpartition("\n")[2].removeprefix("grainwire: ")
                    return (last or "it was killed") if process.returncode else None
            process.terminate()
            return None
