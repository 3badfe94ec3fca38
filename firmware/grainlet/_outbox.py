"""What the gateway has not acked, oldest first: the spool, then the ring."""

from struct import pack_into, unpack_from

from ._runtime import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._ring import Ring
    from ._spool import Spool

WINDOW = const(24)  # frames in flight


class Outbox:
    def __init__(self, ring: "Ring", spool: "Spool | None") -> None:
        self.ring = ring
        self.spool = spool
        self.spool_errors = 0
        # For each run in flight: the number after its last reading, its count, and where the next
        # begins in the ring or the spool. They are consecutive, and from one boot and one source.
        self.flight: list[tuple[int, int, int]] = []
        self._flight_boot = b""
        self._blocked = False  # the spool's next run must wait for the flight to land

    def backlog(self) -> bool:
        return self.spool is not None and len(self.spool.files) > 0

    def pending(self) -> int:
        return self.ring.count() + (self.spool.pending() if self.spool else 0)

    def unsent(self) -> int:
        """How many readings could be sent now; from the spool, 1 stands for any number."""
        if len(self.flight) >= WINDOW or self._blocked:
            return 0
        if self.backlog():
            return 1
        ring = self.ring
        return ring.count() - (self.flight[-1][0] - ring.first if self.flight else 0)

    def next_run(self, out: bytearray, start: int, limit: int) -> int:
        """Write the oldest number held and the next run at `start`. Returns the end, or 0."""
        flight = self.flight
        spool = self.spool
        if spool and spool.files:
            length, after = spool.read(flight[-1][2] if flight else spool.offset)
            boot, oldest, count = unpack_from(">8sQH", out, start + 8)
            if flight and not (length and boot == self._flight_boot and oldest == flight[-1][0]):
                self._blocked = True
                return 0
            if not length:
                spool.remove_first()
                return 0
            end = start + 8 + length
            first = oldest
            if flight:
                oldest = flight[0][0] - flight[0][1]
        else:
            ring = self.ring
            boot = ring.boot
            oldest = ring.first
            first = flight[-1][0] if flight else oldest
            at = flight[-1][2] if flight else ring.tail
            end, count, after = ring.pack(out, start + 8, limit, at, first)
        pack_into(">Q", out, start, oldest)
        flight.append((first + count, count, after))
        self._flight_boot = boot
        # A boot's first run goes alone: if the boot id has been used before, the gateway must
        # find that out before it acks anything later.
        self._blocked = first == 0
        return end

    def acked(self, boot: bytes, until: int) -> bool:
        """The gateway has everything of `boot` below `until`. True if that is news."""
        ring = self.ring
        flight = self.flight
        spool = self.spool if self.backlog() else None
        news = False
        while flight and boot == self._flight_boot and flight[0][0] <= until:
            _, count, after = flight.pop(0)
            if spool:
                spool.acked(count, after)
            news = True
        if not spool and boot == ring.boot and ring.first < until <= ring.first + ring.count():
            ring.release(until)
            news = True
        if not flight:
            self._blocked = False
        return news

    def rewind(self) -> None:
        self.flight.clear()
        self._blocked = False

    def spill(self, may_drop: bool) -> bool:
        """Move a file's worth of the ring to the spool. False if it cannot take any."""
        spool = self.spool
        if not spool:
            return False
        first = spool.files[0] if spool.files else None
        try:
            return spool.take(self.ring, may_drop)
        finally:
            if spool.files and spool.files[0] != first:
                self.rewind()

    def shape(self, shape_id: bytes) -> bytes:
        for sensor in self.ring.sensors:
            if sensor._id == shape_id:
                return sensor._definition
        return self.spool.shape(shape_id) if self.spool else b""
