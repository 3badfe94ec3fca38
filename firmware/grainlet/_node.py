"""A board's end of the link: sensors record into it, and `poll` delivers."""

from struct import unpack_from

from ._frames import MAX_FRAME, Frames
from ._outbox import Outbox
from ._pack import MAX_GRAIN
from ._ring import MIXED, WHOLE_GRAIN, Ring
from ._runtime import BRIEF, IDLE, MOVED, TICKS, borrow, const, give_back, load, system
from ._sensor import LiveSensor, Sensor
from ._session import Session
from ._sha256 import engine_name, use_engine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from ._declared import Setting
    from ._orders import Orders

    Function = TypeVar("Function", bound=Callable[..., object])

# A step does not start unless so much of the budget is left. On a Pico a full frame takes 10 ms
# and a piece of a hash in bytecode 3, and either may set off a collection of the heap, of up to 15.
_STEP_MS = const(14)
_BRIEF_STEP_MS = const(12)
_RARE_POLL_MS = const(200)
_SLOW_POLL_MS = const(250)
_LONGEST_SHARE_MS = const(1000)
_SPOOL_RETRY_MS = const(1000)
_LIVE_PERIOD_S = 0.001  # of `run`, since a live reading waits for the next poll

_ticks_ms = system.ticks_ms


class Node:
    """A board's connection to its gateway. It keeps each reading until the gateway has stored it.

    It does not wait for the link. Keywords override the settings in the configuration file.
    """

    def __init__(self, path: str = "grainlet.json", **settings: "Any") -> None:
        path = str(path)
        config = borrow("_config").read_config(path, settings)
        use_engine(config["sha256"])
        self._stem = path[:-5] if path.endswith(".json") else path
        self._device = config["device"]
        boot = borrow("_boot").Boot(self._stem, config["device"], config["key"])
        self._ring = ring = Ring(config["ring"], boot.id, boot.first, boot.uptime(), boot.sync)
        ring.faults = boot.faults
        ring.node = self
        buffer = bytearray(MAX_FRAME)
        self._outbox = outbox = Outbox(ring, buffer)
        self._spool_kb = config["spool_kb"]
        # Its code is loaded at the first need, which a board on a good link never has. From source,
        # that would take too long and too much memory.
        if self._spool_kb and (boot.has_spooled() or not MOVED):
            self._open_spool()
        link = self._make_link(config, boot.nonce)
        frames = Frames(buffer, config["device"], config["key"], outbox, boot.reset_cause)
        self._session = Session(link, frames, outbox, boot.sync)
        self._ram_ms = config["ram_ms"]
        self._session.hurry = self._ram_ms < 3000  # a group commit would keep readings too long
        self._polled = self._gap = self._spool_pause_ms = 0
        self._spool_error: str | None = None
        self._origin = (path, settings, boot.nonce)
        self._orders: Orders | None = None
        if boot.introduce(self):
            self._obeying()
        give_back()

    def _make_link(self, config: "dict[str, Any]", nonce: bytes) -> "Any":
        return load("_mqtt" if config["link"][:4] == "mqtt" else "_serial").Link(config, nonce)

    def _obeying(self) -> "Orders":
        """Its code is loaded at the first need, which a node that only records never has."""
        self._orders = orders = self._orders or load("_orders").Orders(self)
        return orders

    def sensor(
        self, observer_id: str, observer_type: str, *, live: bool = False, **keywords: "Any"
    ) -> Sensor:
        """Make a sensor to record with. It takes `Observation`'s keywords.

        Readings are gathered for up to half a second, but the next `poll` sends a `live` one's.
        """
        layout = borrow("_layout").Layout(observer_id, observer_type, **keywords)
        sensors = self._ring.sensors
        rounds = keywords.get("decimals") is not None
        made = (LiveSensor if live else Sensor)(self._ring, observer_id, layout, rounds)
        if isinstance(made, LiveSensor):
            made.session = self._session
        for known in sensors:
            same_inputs = (known._order, known._rounds) == (made._order, made._rounds)
            same_inputs = same_inputs and type(known) is type(made)
            if known._id == made._id and known._group is made._group and same_inputs:
                return known
        if len(sensors) == WHOLE_GRAIN:
            raise ValueError("a node has at most 127 sensors")
        sensors.append(made)
        return made

    def record_grain(self, grain: bytes | bytearray, length: int | None = None) -> bool:
        """Send a grain made with `Writer`.

        It must be an Observation. Returns False if there is no room.
        """
        grain = bytes(grain[:length])
        if len(grain) > MAX_GRAIN:
            raise ValueError("a lightweight grain has at most 512 bytes")
        return self._ring.push_grain(MIXED | WHOLE_GRAIN << 8 | 3 + len(grain) // 4, grain)

    def setting(
        self, name: str, default: "Any", low: float | None = None, high: float | None = None
    ) -> "Setting":
        """Declare a value that the gateway can change."""
        return self._obeying().declared.setting(name, default, low, high)

    def command(self, name: str, **arguments: "Any") -> "Callable[[Function], Function]":
        """Decorate a function that the gateway can call.

        It runs inside `poll`. An argument may be declared, by its type or as `(low, high)`.
        """
        return self._obeying().declared.command(name, arguments)

    def on_silence(self, seconds: float) -> "Callable[[Function], Function]":
        """Decorate a function for when the gateway stays silent.

        `poll` calls it once, after so many seconds.
        """
        return self._obeying().declared.on_silence(seconds)

    def log(self, *values: object) -> None:
        """Print a line to the gateway's log."""
        self._obeying().log.write(" ".join(str(value) for value in values))

    @property
    def pending(self) -> int:
        """How many readings the gateway has yet to confirm."""
        return self._outbox.pending()

    @property
    def connected(self) -> bool:
        """Whether the gateway answers."""
        return self._session.connected()

    def status(self) -> "dict[str, Any]":
        """Return counters and the latest error."""
        session = self._session
        return {
            "connected": session.connected(),
            "pending": self.pending,
            "faults": self._ring.faults,
            "refused": self._ring.refused,
            "reconnects": session.reconnects,
            "bad_acks": session.bad_acks,
            "spool_errors": self._outbox.spool_errors,
            "sha256": engine_name(),
            "error": session.error() or self._spool_error or self._ring.last_fault,
        }

    def time(self) -> tuple[int, int] | None:
        """Return seconds since 2020 and milliseconds, or None.

        It is None until the gateway has given the time, which is UTC.
        """
        known, _, offset = unpack_from(">BQq", self._session.sync)
        return divmod(self._ring.uptime() + offset - 1577836800000, 1000) if known else None

    def poll(self, budget_ms: int = 20) -> None:
        """Send readings and take orders. Call it often.

        It also reconnects and spools, and takes about `budget_ms` at most.
        """
        session = self._session
        crowded = self._ring.used >= session.calm_below
        if crowded or (_ticks_ms() - self._polled) & TICKS >= session.calm_ms:
            self._work(session, budget_ms)

    def _work(self, session: Session, budget_ms: int) -> None:
        # With one more local, MicroPython would take this call's frame from the heap.
        self._polled = _ticks_ms()
        pause_ms = self._gap
        self._gap = session.elapse()
        give_back()
        if self._ring.faulty:
            self._log_fault(self._ring.faulty)
        if self._spool_pause_ms:
            self._spool_pause_ms = max(0, self._spool_pause_ms - self._gap)
        if pause_ms >= _SLOW_POLL_MS:
            pause_ms = min(pause_ms, self._gap)
        if pause_ms >= _SLOW_POLL_MS and engine_name() == "bytecode":
            budget_ms = max(budget_ms, self._share(pause_ms))
        while True:
            worked = session.step()
            patient = False
            if self._orders or session.order:
                worked = self._obey() or worked
                patient = pause_ms >= _SLOW_POLL_MS and session.attending()
                if patient:  # each order would else take a poll of its own
                    budget_ms = max(budget_ms, min(pause_ms // 4, _LONGEST_SHARE_MS))
            if not (worked and self._has_time(worked, budget_ms)):
                worked = self._spill_if_due()
                # A rare poll spends its budget on a handshake, which would else take many of them.
                patient = patient or (self._gap >= _RARE_POLL_MS and session.connecting())
                if not ((worked or patient) and self._has_time(worked, budget_ms)):
                    return
                if not worked:
                    system.sleep_ms(1)

    def _log_fault(self, sensor: Sensor) -> None:
        """A frame only counts faults, so each sensor's first is logged, with its id."""
        name = sensor._unlogged
        sensor._unlogged = ""
        self._ring.faulty = None
        try:
            self.log("sensor fault:", name + ":", sensor._fault)
        except MemoryError:
            pass

    def _obey(self) -> int:
        try:
            orders = self._obeying()
        except MemoryError:
            self._session.order = b""
            return IDLE
        return orders.step()

    def _share(self, pause_ms: int) -> int:
        """What hashing in bytecode gets of a program's usual time between polls.

        With its budget alone, a program that polls once a second would connect after a minute,
        and could send 50 bytes a second.
        """
        behind = 2 * self._ring.used > self._ring.capacity or self._outbox.backlog()
        return pause_ms // (4 if behind or self._session.connecting() else 50)

    def _has_time(self, worked: int, budget_ms: int) -> bool:
        step_ms = _BRIEF_STEP_MS if worked == BRIEF else _STEP_MS
        spent_ms = (_ticks_ms() - self._polled) & TICKS
        return spent_ms + step_ms < budget_ms or 4 * spent_ms < budget_ms

    def flush(self, timeout_ms: int = 2000) -> bool:
        """Wait for delivery. Returns False at the timeout.

        The rest is then spooled. It also waits, until that timeout, for the gateway's orders.
        """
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
                busy = left > 0 and (session.attending() or session.news_at > session.heard_at)
                if not (busy or ring.used or self._outbox.backlog()):
                    return True
                if left <= 0:
                    break
                system.sleep_ms(1)
        finally:
            session.hurry = hurry
        self._spill_all()
        return False

    def deepsleep(self, duration_ms: int) -> None:
        """Spool undelivered readings, and sleep. The program then restarts.

        The boot, its numbers and its time carry on.
        """
        if self._orders:
            self._orders.before_sleep()
        self.close()
        load("_boot").sleep(self, duration_ms)

    def close(self) -> None:
        """Spool undelivered readings, and close the link.

        A later `poll` opens it again.
        """
        self._spill_all()
        self._session.close()

    async def run(self, period_ms: int = 20) -> None:
        """Poll for ever, as an asyncio task."""
        import asyncio

        period = period_ms / 1000
        while True:
            self.poll(5)
            is_live = False
            for sensor in self._ring.sensors:
                is_live = is_live or type(sensor) is LiveSensor
            await asyncio.sleep(min(period, _LIVE_PERIOD_S) if is_live else period)

    def _spill_if_due(self) -> bool:
        ring = self._ring
        session = self._session
        if not (ring.used and self._spool_kb) or self._spool_pause_ms:
            return False
        old = ring.oldest_age_ms() >= self._ram_ms
        crowded = 2 * ring.used > ring.capacity
        if not (old or crowded) or session.holds_buffer():
            return False
        stalled = session.stalled()
        # A backlog holds up the ring, so that too is a reason not to push back.
        due = stalled or (old and session.waited_ms()) or (crowded and self._outbox.backlog())
        return bool(due) and self._spill(stalled)

    def _spill_all(self) -> None:
        failures = 0
        # A full flash makes room at each failure.
        while self._ring.used and self._spool_kb and failures < 3:
            self._session.drop_frame()
            failures += not self._spill(True)

    def _spill(self, may_drop: bool) -> bool:
        try:
            return self._outbox.spill(self._outbox.spool or self._open_spool(), may_drop)
        except (OSError, MemoryError, ImportError) as error:
            self._outbox.spool_errors += 1
            self._spool_error = "spool: " + repr(error)
            self._spool_pause_ms = _SPOOL_RETRY_MS
            return False

    def _open_spool(self) -> "Any":
        spool = load("_spool").Spool(self._stem + ".spool", self._spool_kb, self._outbox.run)
        self._outbox.spool = spool
        return spool
