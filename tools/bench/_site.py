"""Real firmware and the real ingest, on a real disk, with virtual time and no sockets."""

import gc
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import psutil

from grainwire.ingest.reception import Reply
from grainwire.service.tuning import collect_seldom
from simulator import firmware
from simulator.gateway import Gateway
from simulator.world import World

from ._stopwatch import Stopwatch
from ._workloads import Round, Workload

_TRIP_MS = 2
_SPOOL_KB = 1 << 16


def bytes_written() -> int:
    """All that this process has asked the kernel to write."""
    return int(psutil.Process().io_counters().write_chars)


class _TimedGateway(Gateway):
    """Commits between the boards' polls, with all that has come since."""

    def __init__(self, world: World, path: Path) -> None:
        super().__init__(world, path, on_disk=True)
        self.watch = Stopwatch()
        self.commits = 0  # of readings
        self._unsent: list[tuple[Reply, bytes]] = []

    def receive(self, frame: bytes, reply: Reply) -> None:
        assert self.reception
        with self.watch:
            self.reception.receive(frame, partial(self._keep, reply))
        self._send()

    def tick(self) -> None:
        with self.watch:
            before = self.disk.commits
            super().tick()
            self.commits += self.disk.commits > before
            self.keep_up()
        self._send()

    def _keep(self, reply: Reply, ack: bytes) -> None:
        self._unsent.append((reply, ack))

    def _send(self) -> None:
        """The simulated network's time is not the gateway's."""
        for reply, ack in self._unsent:
            reply(ack)
        self._unsent.clear()

    def seal(self) -> None:
        with self.watch:
            self.upkeep.seal()


class Site:
    """A gateway, and a workload's boards, which have the time and have sent it their shapes."""

    def __init__(self, path: Path, workload: Workload, seed: int = 0) -> None:
        self.world = world = World(seed)
        world.gateway.close()
        world.gateway = self.gateway = _TimedGateway(world, path)
        self.folder = self.gateway.folder
        self.gateway.start()
        self.recorded = 0
        self._before = self._stored()
        self._sensors, self._kinds = [], workload.kinds
        for number in range(workload.boards):
            board = world.add_board(f"board-{seed}-{number}", spool_kb=_SPOOL_KB)
            board.start()
            self._sensors.append(
                [board.node.sensor(f"{k.name}-1", k.name, **k.keywords()) for k in workload.kinds]
            )
        world.run(500)
        self.record(workload.rounds(1))
        self.drain()
        self.gateway.watch, self.recorded = Stopwatch(), 0
        self._before = self._stored()
        self._thresholds = gc.get_threshold()
        collect_seldom()

    def close(self) -> None:
        gc.unfreeze()
        gc.set_threshold(*self._thresholds)
        self.world.close()

    def record(self, rounds: Iterable[Round], poll_every: int = 1) -> None:
        world = self.world
        due_ms = world.now_ms
        for number, (pause_ms, values) in enumerate(rounds, 1):
            due_ms += pause_ms
            world.now_ms = max(world.now_ms, due_ms)
            for board, sensors, row in zip(world.boards, self._sensors, values, strict=True):
                firmware.running = board
                for sensor, value in zip(sensors, row, strict=True):
                    self.recorded += sensor.record_scaled(value)
            if number % poll_every == 0:
                self._poll(0 if world.boards[0].link.refusing else 2 * _TRIP_MS)

    def record_offline(self, rounds: Iterable[Round], poll_every: int = 1) -> None:
        """Leaves it all in the boards' spools, and the link back up."""
        for board in self.world.boards:
            board.link.refusing = True
        self.record(rounds, poll_every)
        for board in self.world.boards:
            board.poll()  # else the next is a rare poll, in which the other boards stand still
            board.call(lambda node: node.close())
            board.call(lambda node: node._session.retry_now())
            board.link.refusing = False
            board.link.frames.clear()
            board.link.acks.clear()

    def restart_and_record(self, pause_ms: int, value: int) -> None:
        """The one board is without power for so long, and then sends one reading."""
        (board,), (kind,) = self.world.boards, self._kinds
        board.cut_power()
        self.world.now_ms += pause_ms
        board.start()
        sensor = board.node.sensor(f"{kind.name}-1", kind.name, **kind.keywords())
        self.recorded += sensor.record_scaled(value)
        assert board.call(lambda node: node.flush(10_000))
        self._poll(0)

    def drain(self) -> None:
        """Until every reading is committed, indexed and sealed."""
        while any(board.pending() for board in self.world.boards):
            self.world.run(_TRIP_MS)
        self.gateway.seal()
        assert not any(board.node.status()["refused"] for board in self.world.boards)
        assert self._stored() - self._before == self.recorded

    def _poll(self, duration_ms: int) -> None:
        self.world.run(duration_ms, _TRIP_MS)
        for board in self.world.boards:
            board.poll()
            board.link.frames.clear()
            board.link.acks.clear()

    def _stored(self) -> int:
        return sum(totals.stored for totals in self.folder.boots.totals().values())
