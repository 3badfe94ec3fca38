"""Readings for live readers: verified and dated as they arrive, just as their commit will do it.

This only makes readings come sooner. A reader gets from the store whatever is left out here.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy

from ..oms.errors import GrainwireError
from ..store.devices import Boot
from ..store.following import Early, pack_early
from ..store.sqlite.folder import DataFolder
from .foreign_readings import enter_foreign
from .ledger import Ledger, segment_of, stamped
from .plain import enter_plain
from .reception import AnyArrival, Arrival, ForeignArrival, PlainArrival, Reception
from .runs import date_run, from_place, verdicts_of
from .verification import Accepted

Reader = Callable[[bytes], None]

_BOOTS = 4  # a device
_REHEARSED = 32  # messages of a device between two commits. Each costs as much as all before it


class _Rehearsed(Exception):
    pass


class Preview:
    """But for `rehearse`, the reception calls it, under its lock."""

    def __init__(self, gateway_did: str) -> None:
        self._did = gateway_did
        self._readers: list[Reader] = []
        self._unrehearsed: set[bytes] = set()  # devices
        # By device and boot id: as the last commit left it, and as the next one will.
        self._stored: dict[bytes, dict[bytes, Boot]] = defaultdict(dict)
        self._ahead: dict[bytes, dict[bytes, Boot]] = defaultdict(dict)

    def join(self, reader: Reader, queued: Iterable[AnyArrival]) -> None:
        """It begins with all that waits for the commit. The others know those again."""
        self._readers.append(reader)
        self._ahead.clear()
        for arrival in queued:
            self.offer(arrival)

    def leave(self, reader: Reader) -> None:
        self._readers.remove(reader)

    def note_commit(
        self, boots: Iterable[Boot], queued: Callable[[bytes], Iterable[AnyArrival]]
    ) -> None:
        overtaken = set()
        for boot in sorted(boots, key=lambda boot: boot.life):
            stored, ahead = self._stored[boot.device], self._ahead[boot.device]
            stored.pop(boot.id, None)
            stored[boot.id] = boot
            if len(stored) > _BOOTS:
                del stored[oldest := next(iter(stored))]
                ahead.pop(oldest, None)
            own = ahead.get(boot.id)
            if own is None or own.life != boot.life or own.next_seq <= boot.next_seq:
                ahead.pop(boot.id, None)
                overtaken.add(boot.device)
        for device in overtaken if self._readers else ():
            for arrival in queued(device):
                self.offer(arrival)

    def offer(self, arrival: AnyArrival) -> None:
        """Each arrival that is queued, in that order."""
        if self._readers and not isinstance(arrival, Arrival):
            self._unrehearsed.add(arrival.device.id)
        elif self._readers and isinstance(arrival, Arrival) and (early := self._early(arrival)):
            self._send(early)

    def rehearse(self, folder: DataFolder, reception: Reception, host_boot: bytes) -> None:
        """For the committer's thread. Only the store can number what comes with no frame, and tell
        a repeat. So that is entered in a transaction which is undone, and writes nothing."""
        devices = [self._unrehearsed.pop() for _ in range(len(self._unrehearsed))]
        if not (devices and (arrivals := reception.queued(devices, _REHEARSED))):
            return
        ledger, clock = Ledger(folder), reception.clock()
        with suppress(_Rehearsed, GrainwireError, OSError), folder.database.transaction():
            plain = [one for one in arrivals if isinstance(one, PlainArrival)]
            enter_plain(ledger, plain, clock, host_boot)
            foreign = [copy(one) for one in arrivals if isinstance(one, ForeignArrival)]
            enter_foreign(ledger, foreign, clock, host_boot)
            if not ledger.rows and (parts := ledger.dated()):  # else some are no longer at hand
                self._send(Early("", None, parts))
            raise _Rehearsed

    def _send(self, early: Early) -> None:
        message = pack_early(early)
        for reader in tuple(self._readers):
            reader(message)

    def _early(self, arrival: Arrival) -> Early | None:
        device, run = arrival.device, arrival.run
        stored = self._stored[device.id].get(run.boot)
        if stored is None:
            return None
        boot = self._ahead[device.id].setdefault(run.boot, copy(stored))
        first = max(boot.next_seq, run.oldest)
        # What dates any other run is known only to the commit.
        if not (run.sync and arrival.frame.sync and arrival.frame.boot == run.boot):
            return None
        if not run.first <= first < run.end:
            return None
        known = first - run.first
        dated = date_run(boot, arrival, run.uptimes[known:])
        assert dated
        boot.next_seq, boot.last_ms = run.end, dated.times[-1]
        times = [0] * known + dated.times
        parts = [
            (verdict.shape, stamp, part)
            for verdict in from_place(known, verdicts_of(arrival))
            if isinstance(verdict, Accepted)
            for stamp, part in stamped(
                self._did, device, boot, segment_of(verdict, run.first, times), dated.clock
            )
        ]
        return Early(boot.label, (first, run.end), parts)
