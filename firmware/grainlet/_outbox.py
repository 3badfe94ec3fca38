"""What the gateway has not acked, oldest first: the spool, then the ring."""

from struct import pack_into, unpack_from

from ._frames import BODY, MAX_FRAME, RUN_AT, TAG
from ._run import Run
from ._runtime import WORKED, const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from ._ring import Ring
    from ._spool import Spool

_WINDOW = const(24)  # frames in flight
_JOINED = const(64)  # so many live readings count as one of those, however many frames they took


class Outbox:
    def __init__(self, ring: "Ring", buffer: bytearray) -> None:
        """`buffer` is the frame's. The spool passes its runs through it too."""
        self.ring = ring
        self.run = Run(ring, memoryview(buffer)[RUN_AT : MAX_FRAME - TAG])
        self.spool: Spool | None = None
        self.spool_errors = 0
        # For each run in flight: the number after its last reading, its count, and where the next
        # begins in the ring or the spool. They are consecutive, and from one boot and one source.
        self.flight: list[tuple[int, int, int]] = []
        self.is_live = False  # said of the run that is being filled
        self.end = 0  # of the body that `filling` wrote, or 0 if it found nothing to send
        self._buffer = buffer
        self._flight_boot = b""
        self._blocked = False  # the spool's next run must wait for the flight to land

    def backlog(self) -> bool:
        return self.spool is not None and len(self.spool.files) > 0

    def pending(self) -> int:
        return self.ring.count() + (self.spool.pending() if self.spool else 0)

    def is_held_up(self) -> bool:
        """Must the next run wait for an ack?"""
        return self._blocked or len(self.flight) >= _WINDOW

    def unsent(self) -> int:
        """How many readings could be sent now; from the spool, 1 stands for any number."""
        if self.is_held_up():
            return 0
        if self.backlog():
            return 1
        ring = self.ring
        return ring.count() - (self.flight[-1][0] - ring.first if self.flight else 0)

    def filling(self) -> "Iterable[int]":
        """Write a frame's body, with the next run. Returns the steps that are left to take."""
        self.end = 0
        if self.spool and self.spool.files:
            return self._filling_from(self.spool)
        first = self.flight[-1][0] if self.flight else self.ring.first
        at = self.flight[-1][2] if self.flight else self.ring.tail
        self.run.begin(first, at, MAX_FRAME - TAG - RUN_AT)
        return self._packing_on() if self._pack() else ()

    def _packing_on(self) -> "Iterator[int]":
        yield WORKED
        while self._pack():
            yield WORKED

    def _pack(self) -> bool:
        run = self.run
        if run.extend():
            return True
        self._launch(self.ring.boot, run.first, run.count, run.at)
        pack_into(">Q", self._buffer, BODY, self.ring.first)
        self.end = RUN_AT + run.end
        return False

    def _filling_from(self, spool: "Spool") -> "Iterator[int]":
        flight = self.flight
        length, after = yield from spool.reading(flight[-1][2] if flight else spool.offset)
        boot, first, count = unpack_from(">8sQH", self.run.out)
        if flight and not (length and boot == self._flight_boot and first == flight[-1][0]):
            self._blocked = True
        elif length:
            self._launch(boot, first, count, after)
            pack_into(">Q", self._buffer, BODY, flight[0][0] - flight[0][1])
            self.end = RUN_AT + length
        else:
            spool.remove_first()
        yield WORKED

    def _launch(self, boot: bytes, first: int, count: int, after: int) -> None:
        joins = self.is_live and self.flight and self.flight[-1][1] < _JOINED
        self.flight.append((first + count, count + (self.flight.pop()[1] if joins else 0), after))
        self._flight_boot = boot
        # A boot's first run goes alone: if the boot id has been used before, the gateway must
        # find that out before it acks anything later.
        self._blocked = first == 0

    def acked(self, boot: bytes, until: int) -> bool:
        """The gateway has everything of `boot` below `until`. True if that is news."""
        news = False
        while self.flight and boot == self._flight_boot and self.flight[0][0] <= until:
            self._land(self.flight.pop(0))
            news = True
        ring = self.ring
        if boot == ring.boot and 0 < until - ring.first <= ring.count() and not self.backlog():
            ring.release(until, ring.place_of(until))  # sent before a rewind, or joined since
            news = True
        if not self.flight:
            self._blocked = False
        return news

    def _land(self, run: tuple[int, int, int]) -> None:
        until, count, after = run
        if self.spool and self.spool.files:
            self.spool.acked(count, after)
        else:
            self.ring.release(until, after)

    def rewind(self) -> None:
        self.flight.clear()
        self._blocked = False

    def spill(self, spool: "Spool", may_drop: bool) -> bool:
        """Move a file's worth of the ring to the spool. False if it cannot take any."""
        first = spool.files[0] if spool.files else None
        try:
            return spool.take(self.ring, may_drop)
        finally:
            if spool.files and spool.files[0] != first:
                self.rewind()

    def filling_shape(self, shape_id: bytes) -> "Iterator[int]":
        """Write a shape frame's body. With the definition lost, that is the id alone."""
        known = [sensor._definition for sensor in self.ring.sensors if sensor._id == shape_id]
        body = shape_id
        if known:
            body += known[0]
        elif self.spool:
            body += yield from self.spool.finding_shape(shape_id)
        self.end = BODY + len(body)
        self._buffer[BODY : self.end] = body
