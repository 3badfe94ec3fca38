"""A board's end of the link: sensors record into it, and `poll` delivers."""

from struct import unpack_from

from ._boot import Boot
from ._frames import BODY, BODY_END, MAX_FRAME, Frames
from ._outbox import Outbox
from ._pack import MAX_GRAIN
from ._ring import TICKS, WHOLE_GRAIN, Ring
from ._runtime import borrow, const, load, system
from ._sensor import Sensor
from ._session import Session
from ._sha256 import engine_name, use_engine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CALM_MS = const(50)  # while a commit is awaited, polling more often than this finds nothing
_RARE_POLL_MS = const(200)
_SPOOL_RETRY_MS = const(1000)


class Node:
    """Keeps each reading until the gateway has committed it. Does not wait for the link.

    Keywords override the settings in the configuration file.
    """

    def __init__(self, path: str = "grainlet.json", **settings: "Any") -> None:
        path = str(path)
        config = borrow("_config").read_config(path, settings)
        use_engine(config["sha256"])
        stem = path[:-5] if path.endswith(".json") else path
        self._boot = boot = Boot(stem, config["device"], config["key"])
        self._ring = ring = Ring(config["ring"], boot.id, boot.first, boot.uptime, boot.sync)
        ring.faults = boot.faults
        buffer = bytearray(MAX_FRAME)
        spool = None
        if config["spool_kb"]:
            spool = load("_spool").Spool(
                stem + ".spool", config["spool_kb"], buffer, BODY + 8, BODY_END
            )
        self._outbox = outbox = Outbox(ring, spool)
        link = load("_mqtt" if config["link"][:4] == "mqtt" else "_serial").Link(config, boot)
        frames = Frames(buffer, config["device"], config["key"], outbox)
        self._session = Session(link, frames, outbox, boot.sync)
        self._ram_ms = config["ram_ms"]
        self._session.hurry = self._ram_ms < 3000  # a group commit would keep readings too long
        self._polled = ring.now()
        self._spool_pause_ms = 0
        self._spool_error: str | None = None

    def sensor(self, observer_id: str, observer_type: str, **keywords: "Any") -> Sensor:
        """A sensor to record with. Takes the keywords of `Observation`."""
        layout = borrow("_layout").Layout(observer_id, observer_type, **keywords)
        sensors = self._ring.sensors
        made = Sensor(self._ring, layout, keywords.get("decimals") is not None)
        for known in sensors:
            same_inputs = (known._order, known._rounds) == (made._order, made._rounds)
            if known._id == made._id and known._group is made._group and same_inputs:
                return known
        if len(sensors) == WHOLE_GRAIN:
            raise ValueError("a node has at most 127 sensors")
        sensors.append(made)
        return made

    def record_grain(self, grain: bytes | bytearray, length: int | None = None) -> bool:
        """Send an Observation made with `Writer`, as it is. False if there is no room."""
        grain = bytes(grain[:length])
        if len(grain) > MAX_GRAIN:
            raise ValueError("a lightweight grain has at most 512 bytes")
        return self._ring.push(WHOLE_GRAIN << 8 | 3 + len(grain) // 4, grain, b"", None)

    @property
    def pending(self) -> int:
        """Readings not yet acked, in RAM and in the spool."""
        return self._outbox.pending()

    @property
    def connected(self) -> bool:
        return self._session.greeted

    def status(self) -> "dict[str, Any]":
        """Counters since the start, and the latest trouble."""
        session = self._session
        return {
            "connected": session.greeted,
            "pending": self.pending,
            "faults": self._ring.faults,
            "refused": self._ring.refused,
            "reconnects": session.reconnects,
            "bad_acks": session.bad_acks,
            "spool_errors": self._outbox.spool_errors,
            "sha256": engine_name(),
            "error": session.last_error or self._spool_error or self._ring.last_fault,
        }

    def time(self) -> tuple[int, int] | None:
        """Seconds since 2020-01-01 UTC and milliseconds, once the gateway has given the time."""
        known, _, offset = unpack_from(">BQq", self._session.sync)
        return divmod(self._ring.uptime() + offset - 1577836800000, 1000) if known else None

    def poll(self, budget_ms: int = 20) -> None:
        """Send, read acks, reconnect and spool. No new step starts after `budget_ms`."""
        ring = self._ring
        session = self._session
        started = ring.now()
        gap = (started - self._polled) & TICKS
        if ring.used < session.calm_below and gap < _CALM_MS and not session.hurry:
            return
        self._polled = started
        session.elapse(gap)
        self._spool_pause_ms = max(0, self._spool_pause_ms - gap)
        while True:
            worked = session.step()
            late = (ring.now() - started) & TICKS >= budget_ms
            if not worked or late:
                worked = self._spill_if_due()
            # A rare poll spends its budget on a handshake, which would else take many of them.
            patient = gap >= _RARE_POLL_MS and session.is_open and not session.greeted
            if not (worked or patient) or (ring.now() - started) & TICKS >= budget_ms:
                return
            if not worked:
                system.sleep_ms(1)

    def flush(self, timeout_ms: int = 2000) -> bool:
        """True once all is acked. False at the deadline, with the rest spooled."""
        ring = self._ring
        session = self._session
        started = ring.now()
        hurry = session.hurry
        session.hurry = True
        session.retry_now()
        try:
            while True:
                left = timeout_ms - ((ring.now() - started) & TICKS)
                self.poll(min(left, 20))
                if not (ring.used or self._outbox.backlog()):
                    return True
                if left <= 0:
                    break
                system.sleep_ms(1)
        finally:
            session.hurry = hurry
        self._spill_all()
        return False

    def deepsleep(self, duration_ms: int) -> None:
        """Spool what is not acked, and sleep. The program starts again, in the same boot."""
        self.close()
        ring = self._ring
        try:
            self._boot.save(
                ring.first + ring.count(),
                ring.uptime() + duration_ms,
                self._session.sync,
                ring.faults,
            )
        except OSError:
            pass  # it wakes as a new boot
        system.deepsleep(duration_ms)

    def close(self) -> None:
        """Spool what is not acked, and close the link. A later `poll` opens it again."""
        self._spill_all()
        self._session.close()

    async def run(self, period_ms: int = 20) -> None:
        """Poll for ever: `asyncio.create_task(node.run())`."""
        import asyncio

        period = period_ms / 1000
        while True:
            self.poll(5)
            await asyncio.sleep(period)

    def _spill_if_due(self) -> bool:
        ring = self._ring
        if not ring.used or self._spool_pause_ms:
            return False
        stalled = self._session.stalled()
        if ring.oldest_age_ms() >= self._ram_ms and (stalled or self._session.waited_ms):
            return self._spill(stalled)
        # A backlog holds up the ring, so that too is a reason not to push back.
        crowded = 2 * ring.used > ring.capacity
        return crowded and (stalled or self._outbox.backlog()) and self._spill(stalled)

    def _spill_all(self) -> None:
        failures = 0
        while self._ring.used and failures < 3:  # a full flash makes room at each failure
            failures += not self._spill(True)

    def _spill(self, may_drop: bool) -> bool:
        try:
            return self._outbox.spill(may_drop)
        except (OSError, MemoryError) as error:
            self._outbox.spool_errors += 1
            self._spool_error = "spool: " + repr(error)
            self._spool_pause_ms = _SPOOL_RETRY_MS
            return False
