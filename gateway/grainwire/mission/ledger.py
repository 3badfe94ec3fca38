"""What a program has taken on, so that it does not do that again after it was interrupted.

A ledger is a file with a line for each top goal and each run that serves no goal. The line is on
the disk before its grain is. The file is locked while its program lives, and removed at a normal
end. So one that is there and not locked is an interrupted program's.

After an interruption, calls with the same description and terms give the earlier goals in their
order, and so does `Robot.run` with the same workflow and state. If the program ended by an
exception, the goals that failed after its last success are tried anew. After a normal end, finished
goals are set anew, but for those that an open goal has as sub-goals or depends on.
"""

import hashlib
import logging
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..store.files import replacing
from ..store.goals import OPEN
from .goal_graph import goal_at
from .logbook import Logbook
from .run_log import StoredRun, rollbacks_due

_ENDING = ".ledger1"  # with the version of its format

_logger = logging.getLogger(__name__)

_Lines = dict[str, str]  # from an address to the digest of its name, in their order


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _lock_of(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"), timeout=0, mode=0o600, thread_local=False)


def _remove(path: Path) -> None:
    for one in (path, path.with_suffix(".lock")):
        with suppress(OSError):
            one.unlink()


class Ledger:
    """`claim` and `note` are called within a write, which keeps threads and programs apart."""

    def __init__(self, log: Logbook, folder: Path, afresh: bool) -> None:
        self._log, self._folder, self._afresh = log, folder, afresh
        self._start = f"{_digest(log.name)}-"
        self._path = folder / f"{self._start}{time.time_ns():020}{os.urandom(4).hex()}{_ENDING}"
        self._lock = _lock_of(self._path)
        self._lines: _Lines = {}
        self._left: dict[Path, _Lines] | None = None  # by interrupted programs
        self._offered: dict[str, dict[str, Path]] = {}  # their addresses, by digest
        self._cut_off: set[str] = set()
        self._has_warned = False
        self.taken: set[str] = set()  # all that this program was given

    def claim(self, name: str, is_alike: Callable[[str], bool]) -> str | None:
        """The first like one of an interrupted program, whose ledger then becomes this one's."""
        left = self._read_those_left()
        offered = self._offered.get(_digest(name), {})
        address = next((one for one in offered if one not in self.taken and is_alike(one)), None)
        if address is None:
            return None
        path = offered.pop(address)
        if path in left:
            self._lines |= left.pop(path)
            self._rewrite(self._lines)
            _remove(path)
        if not self._has_warned and self._state(address) != "open":
            self._has_warned = True
            _logger.warning("what an interrupted program had finished is not done again")
        self.taken.add(address)
        return address

    def note(self, name: str, address: str) -> None:
        self.taken.add(address)
        if address in self._lines:
            return
        self._lines[address] = _digest(name)
        if not self._lock.is_locked or not self._path.exists():
            self._rewrite(self._lines)
            return
        with self._path.open("a") as file:
            file.write(f"{address} {self._lines[address]}\n")
            file.flush()
            os.fsync(file.fileno())

    def cut_off(self, address: str) -> None:
        """A run was left half-way. A program may now start again within this same process."""
        self._cut_off.add(address)
        self._lock.release(force=True)

    def close(self, error: BaseException | None) -> None:
        """`error` is what ends the program, if anything does."""
        if isinstance(error, SystemExit) and not error.code:
            error = None
        with self._log.reading():
            kept = self._to_keep(error) if self._path.exists() else []
        if kept and len(kept) < len(self._lines):
            self._rewrite(kept)
        self._lock.release(force=True)
        if not kept:
            _remove(self._path)

    def _to_keep(self, error: BaseException | None) -> list[str]:
        kept = list(self._lines)
        if isinstance(error, Exception | SystemExit):
            # It may be giving up since a goal failed. Its next start must be free to try again.
            for address in reversed(self._lines):
                if (state := self._state(address)) == "satisfied":
                    break
                if state == "failed":
                    kept.remove(address)
        if error or "open" in map(self._state, self._cut_off):
            return kept
        others = [address for address in kept if address not in self.taken]
        return others if "open" in map(self._state, others) else []  # another program's job

    def _state(self, address: str) -> str | None:
        storage = self._log.storage
        if goal := goal_at(storage, address):
            return "open" if goal.state in OPEN or rollbacks_due(goal) else goal.state
        if row := storage.grains.find(address):
            run = StoredRun(storage, row)
            return "satisfied" if run.ok else "failed" if run.is_over else "open"
        return None

    def _rewrite(self, addresses: Iterable[str]) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if not self._lock.is_locked:
            self._lock.acquire()
        with replacing(self._path) as partial:
            partial.write_text("".join(f"{one} {self._lines[one]}\n" for one in addresses))

    def _read_those_left(self) -> dict[Path, _Lines]:
        if self._left is None:
            self._left = {}
            for path in sorted(self._folder.glob(f"{self._start}*{_ENDING}")):
                with suppress(Timeout, FileNotFoundError), _lock_of(path):
                    if self._afresh:
                        _remove(path)
                    lines = (line.split() for line in path.read_text("latin-1").splitlines())
                    whole = (line for line in lines if list(map(len, line)) == [64, 16])
                    self._left[path] = {a: d for a, d in whole if not a.strip("0123456789abcdef")}
            for path, found in self._left.items():
                for address, digest in found.items():
                    self._offered.setdefault(digest, {}).setdefault(address, path)
        return self._left
