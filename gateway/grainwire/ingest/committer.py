"""The group commit: everything queued goes to the disk together, and only then is it acked."""

import logging
from contextlib import suppress
from typing import NamedTuple

from ..oms.errors import GrainwireError
from ..store.database import DamagedError, StoreError
from ..store.jumps import LAST_RUN
from ..store.sqlite.folder import DataFolder
from ..store.sqlite.journal import JOURNAL_READINGS
from .foreign_readings import enter_foreign
from .frames import build_ack
from .ledger import Ledger, Recalled
from .plain import enter_plain
from .reception import Arrival, Batch, ForeignArrival, PlainArrival, Reception
from .runs import enter_run, note_presence
from .waiting import Waiting

COMMIT_INTERVAL_MS = 1_000  # a board that cannot wait that long says so in its frame
_RETRY_MS = 500
_LOOK_INTERVAL_MS = 10_000
_REJECTIONS_INTERVAL_MS = 60_000
_MARK_INTERVAL_MS = 60_000
_MANY_PIECES = 256
_LONG_ROW = 8
_BOOTS_RECALLED = 1024

_log = logging.getLogger(__name__)


class Receipt(NamedTuple):
    """What to tell a board: all is stored below `until`; and perhaps, send again from there."""

    arrival: Arrival
    until: int
    resend: bool


class Committer:
    def __init__(self, folder: DataFolder, reception: Reception, host_boot: bytes) -> None:
        self.trouble: str | None = None  # why nothing can be committed just now
        self.has_met_damage = False
        self._folder = folder
        self._reception = reception
        self._host_boot = host_boot
        self._waiting = Waiting(host_boot)
        self._recalled = Recalled()
        self._has_waiting = False
        self._looked_ms = -_LOOK_INTERVAL_MS
        self._journal = 0
        with suppress(DamagedError):
            self._journal = folder.segments.journal_size()
        self._committed_ms = -_REJECTIONS_INTERVAL_MS
        self._readings_ms = -COMMIT_INTERVAL_MS

    def tick(self) -> None:
        """Commit if it is time to."""
        reception = self._reception
        now = reception.clock().mono_ms
        since = now - self._committed_ms
        if self.trouble and since < _RETRY_MS:
            return
        if now - self._looked_ms >= _LOOK_INTERVAL_MS:  # a replay may have left readings waiting
            self._looked_ms = now
            with suppress(StoreError):
                self._has_waiting = bool(self._folder.segments.waiting_boots())
        if (
            reception.urgent
            or (reception.has_readings() and now - self._readings_ms >= COMMIT_INTERVAL_MS)
            or ((reception.has_work() or self._has_waiting) and since >= COMMIT_INTERVAL_MS)
            or (since >= _REJECTIONS_INTERVAL_MS and reception.rejections())
        ):
            self.commit()

    def commit(self) -> None:
        """After a failure nothing is acked, and the batch stays queued for another try."""
        batch = self._reception.batch()
        self._committed_ms = batch.clock.mono_ms
        if batch.arrivals:
            self._readings_ms = batch.clock.mono_ms
        try:
            try:
                self._commit(batch, dating=True)
            except DamagedError:
                self.has_met_damage = True
                self._commit_around_damage(batch)
                self._commit(batch.part([])._replace(rejections=batch.rejections), dating=True)
        except (GrainwireError, OSError) as error:
            self._report(str(error))
        else:
            self._report(None)

    def _commit_around_damage(self, batch: Batch) -> None:
        """In ever smaller parts, so that only the devices whose rows are damaged have to wait."""
        due, stuck = [batch.devices], None
        while due:
            devices = due.pop()
            try:
                self._commit(batch.part(devices), dating=False)
            except DamagedError as error:
                half = len(devices) // 2
                due += [devices[:half], devices[half:]] if half else []
                stuck = stuck if half else error
        if stuck:
            raise stuck

    def _commit(self, batch: Batch, *, dating: bool) -> None:
        database, recalled, self._recalled = self._folder.database, self._recalled, Recalled()
        with database.transaction():
            if (mark := database.mark()) != recalled.mark or len(recalled.lives) > _BOOTS_RECALLED:
                recalled = Recalled()
            ledger = Ledger(self._folder, recalled)
            receipts, reborn = self._enter(ledger, batch)
            has_waiting = self._has_waiting or ledger.has_waiting
            if has_waiting and dating:
                has_waiting = self._waiting.resolve(ledger, batch.clock)
        ledger.remember()
        recalled.mark, self._recalled = (mark[0], database.changes()), recalled
        self._reception.settle(batch, reborn, ledger.boots())
        self._acknowledge(receipts)
        for arrival in batch.arrivals:
            if not isinstance(arrival, Arrival) and arrival.confirm:
                arrival.confirm()
        self._has_waiting = has_waiting
        self._journal += ledger.journalled
        # Many sensors would make short segments, and are cheap to read if they are in few rows.
        crowded = ledger.pieces >= _MANY_PIECES and ledger.rows <= ledger.journalled // _LONG_ROW
        if self._journal >= JOURNAL_READINGS * (3 if crowded else 1):
            self._compact()

    def _enter(
        self, ledger: Ledger, batch: Batch
    ) -> tuple[list[Receipt], list[tuple[bytes, bytes]]]:
        folder = self._folder
        for (device, boot_id), presence in batch.presences.items():
            note_presence(ledger.lives(device, boot_id)[-1], presence, batch.clock, self._host_boot)
        senders = {arrival.device.id for arrival in batch.arrivals}
        active = set(filter(ledger.is_active, senders))
        arrivals = [arrival for arrival in batch.arrivals if arrival.device.id in active]
        receipts: dict[tuple[bytes, ...], Receipt] = {}
        reborn = []
        for arrival in arrivals:
            if not isinstance(arrival, Arrival):
                continue
            boot_key = (arrival.device.id, arrival.run.boot)
            lives = len(ledger.lives(*boot_key))
            entered = enter_run(ledger, arrival)
            if len(ledger.lives(*boot_key)) > lives:
                reborn.append(boot_key)
            # An ack vouches only for numbers that this board has sent, not for all that are stored.
            key = (*boot_key, arrival.frame.boot, arrival.key.ack)
            until = max(
                arrival.run.end if entered else 0, receipts[key].until if key in receipts else 0
            )
            receipts[key] = Receipt(arrival, until, not entered)
        plain = [arrival for arrival in arrivals if isinstance(arrival, PlainArrival)]
        enter_plain(ledger, plain, batch.clock, self._host_boot)
        foreign = [arrival for arrival in arrivals if isinstance(arrival, ForeignArrival)]
        enter_foreign(ledger, foreign, batch.clock, self._host_boot)
        ledger.write()
        for device, number in batch.newest_keys.items():
            folder.devices.retire_keys(device, number)
        folder.quarantine.count_rejections(batch.rejections)
        mark = batch.clock.last_run_mark()
        with suppress(DamagedError):
            if (
                ledger.journalled
                and abs(mark - (folder.database.setting(LAST_RUN) or 0)) > _MARK_INTERVAL_MS
            ):
                folder.database.set(LAST_RUN, mark)
        return list(receipts.values()), reborn

    def _acknowledge(self, receipts: list[Receipt]) -> None:
        for arrival, until, resend in receipts:
            frame, key = arrival.frame, arrival.key.ack
            receipt = (arrival.answer, arrival.run.boot, until, resend)
            has_orders = self._reception.has_orders(frame)
            arrival.reply(build_ack(frame, key, *receipt, has_orders=has_orders))

    def _compact(self) -> None:
        try:
            self._folder.segments.compact()
            self._journal = 0
        except StoreError as error:
            _log.warning("cannot compact the journal yet: %s", error)
            self._journal -= JOURNAL_READINGS // 4

    def _report(self, trouble: str | None) -> None:
        if trouble and trouble != self.trouble:
            _log.error("%s; boards keep their readings meanwhile", trouble)
        elif self.trouble and not trouble:
            _log.info("the store takes readings again")
        self.trouble = trouble
