"""The simulated gateway: ingest and downlink on a real database, on a host whose clock may lie."""

import math
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from grainwire.downlink import conversation, logs, records
from grainwire.downlink.dispatcher import Dispatcher
from grainwire.ingest.clock import Clock, Moment
from grainwire.ingest.committer import Committer
from grainwire.ingest.reception import Reception, Reply
from grainwire.ingest.roster import Roster
from grainwire.service.upkeep import Upkeep
from grainwire.store.database import StoreError
from grainwire.store.jumps import LAST_RUN, Jumps
from grainwire.store.sqlite import audit
from grainwire.store.sqlite.connection import LocalDatabase
from grainwire.store.sqlite.folder import DataFolder

if TYPE_CHECKING:
    from .world import World


class _Killed(BaseException):
    pass


class _Disk:
    """Stands between the store and its database."""

    locked = False
    commits = 0
    killed_at: str | None = None  # "before" or "after" the next commit

    def __init__(self, database: LocalDatabase) -> None:
        self._run, self._connection = database.run, database._connection
        database.run = self.run  # type: ignore[method-assign]

    def run(self, sql: str, values: Sequence[Any] = ()) -> int:
        if self.locked and sql == "BEGIN IMMEDIATE":
            raise StoreError("database is locked")
        self.commits += sql == "BEGIN IMMEDIATE"
        if sql != "COMMIT" or self.killed_at is None:
            return self._run(sql, values)
        if self.killed_at == "after":
            self._run(sql)
        self.killed_at = None
        raise _Killed


def _raise_the_unforeseen(*_: object, exc_info: bool) -> None:
    if exc_info:
        raise AssertionError("a job failed, and not for the store")


class Gateway:
    def __init__(self, world: "World", scratch: Path, *, on_disk: bool = False) -> None:
        self._world = world
        (scratch / "keys").mkdir(parents=True, exist_ok=True)
        self.folder = DataFolder(scratch, busy_s=0, file=None if on_disk else ":memory:")
        self.disk = _Disk(self.folder.database)
        self.clock_error_ms = 0
        self.synchronised = True
        self.misled = False  # it believed a wrong clock, having no reason not to
        self.prompts = True  # else it is as if the boards took none
        self.removes = False  # it has a rule of retention
        self.reception: Reception | None = None
        self._booted_ms = -3_600_000
        self._host_boots = self._prompt_turn = 0
        self._backup = sqlite3.connect(":memory:")
        self._random = Random(0)
        self._patches = ExitStack()
        for owner, name, own in (
            (records, "os", SimpleNamespace(urandom=self._random.randbytes)),
            (records, "now_ms", lambda: world.true_ms),
            (audit, "now_ms", lambda: self._moment().wall_ms),
            (logs, "now_ms", lambda: world.true_ms),
            (conversation, "_log", SimpleNamespace(warning=_raise_the_unforeseen)),
        ):
            self.replace(owner, name, own)

    def replace(self, owner: object, name: str, own: object) -> None:
        self._patches.enter_context(patch.object(owner, name, own))

    def start(self) -> None:
        if self.reception is None:
            host_boot, jumps = bytes([self._host_boots] * 8), Jumps.load(self.folder.database)
            last_run_ms = self.folder.database.setting(LAST_RUN)
            clock = Clock(self._moment(), last_run_ms, jumps.trusted_offset_ms(host_boot))
            roster = Roster(self.folder.devices, self.folder.keys)
            self.reception = Reception(roster, clock, self._moment)
            self.committer = Committer(self.folder, self.reception, host_boot)
            self.attempt(partial(self._start_upkeep, jumps, host_boot))
            if self.reception:
                self.attempt(self._start_dispatcher)

    def _start_upkeep(self, jumps: Jumps, host_boot: bytes) -> None:
        assert self.reception
        self.upkeep = Upkeep(self.folder, jumps, host_boot, self.reception.clock())

    def keep_up(self) -> None:
        if self.reception:
            self.attempt(partial(self.upkeep.step, self.reception.clock()))

    def _start_dispatcher(self) -> None:
        assert self.reception
        self.dispatcher = Dispatcher(
            self.folder, self.reception, lambda: self._moment().mono_ms, self._random.randbytes
        )

    def kill(self) -> None:
        self.reception = None

    def reboot_host(self) -> None:
        self.kill()
        self._host_boots += 1
        self._booted_ms = self._world.now_ms

    def receive(self, frame: bytes, reply: Reply) -> None:
        if self.reception:
            self.reception.receive(frame, reply)
            self.tick()
            if self.prompts and self.reception and self.reception.prompts_changed.is_set():
                self.reception.prompts_changed.clear()
                self._prompt_turn += 1
                self._prompt(self._prompt_turn)

    def _prompt(self, turn: int) -> None:
        """As the gateway's thread does: at the moment that is due, and not at the boards' polls."""
        if turn != self._prompt_turn or self.reception is None:
            return
        if (wait_ms := self.reception.prompt()) < math.inf:
            self._world.after(math.ceil(wait_ms), partial(self._prompt, turn))

    def tick(self) -> None:
        if self.reception:
            self.misled |= bool(self.clock_error_ms) and self.reception.clock().sure
            self.attempt(self.committer.tick)
        if self.reception:
            self.attempt(self.dispatcher.tick)
        if self.removes:
            self.keep_up()

    def attempt(self, work: Callable[[], Any]) -> Any:
        """The gateway may be killed in the middle of it."""
        try:
            return work()
        except _Killed:
            self.kill()
            self._world.after(1000, self.start)
            return None

    def fill_disk(self, full: bool) -> None:
        self.disk.run(f"PRAGMA max_page_count = {1 if full else 1 << 30}")

    def back_up(self) -> None:
        self.disk._connection.backup(self._backup)

    def restore(self) -> None:
        self.kill()
        self._backup.backup(self.disk._connection)

    def close(self) -> None:
        self._patches.close()
        self._backup.close()
        self.folder.close()

    def _moment(self) -> Moment:
        world = self._world
        wall_ms = world.true_ms + self.clock_error_ms
        return Moment(wall_ms, world.now_ms - self._booted_ms, self.synchronised)
