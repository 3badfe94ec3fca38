"""One pass: a gateway's chain goes up with its data, news comes down, and its effects go up."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from ..oms.errors import GrainwireError
from ..store.database import StoreError
from ..store.postgres.hub import Hub
from ..store.postgres.intake import Intake, Taken
from ..store.postgres.share import Share
from ..store.replication import Conflict
from ..store.sqlite.folder import DataFolder
from ..store.sqlite.replica import Outbox, Refusal, Standing
from ..times import now_ms
from . import moving
from .downward import Downward

if TYPE_CHECKING:
    from ..store.postgres.memory.vectors import VectorSending

_BATCH_BYTES = 2 << 20  # some 180,000 readings
_HEARTBEAT_MS = 30_000


@dataclass
class Outcome:
    readings: int = 0
    grains: int = 0
    changes: int = 0
    erasures: int = 0
    received: int = 0
    removed: int = 0
    boards: list[str] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)  # for the first time
    conflicts: list[Conflict] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def troubles(self) -> list[str]:
        refused = [f"refused {r.address} from {r.sender}: {r.reason}" for r in self.refused]
        return [*self.warnings, *refused, *map(str, self.conflicts)]


def enlist(folder: DataFolder, robots: Sequence[str] | None) -> None:
    """From now on retention waits for the hub, and erasures are remembered for it."""
    replica = folder.replica
    standing = replica.standing() or Standing()
    standing.robots = standing.robots if robots is None else sorted(set(robots))
    replica.save(standing)


class Replication:
    """Over one connection. After a failure, make a new one."""

    def __init__(
        self,
        folder: DataFolder,
        hub: Hub,
        name: str | None = None,
        batch_bytes: int = _BATCH_BYTES,
    ) -> None:
        self._batch_bytes = batch_bytes
        self._folder = folder
        self._hub = hub
        self._replica = folder.replica
        self.member = hub.members.join(folder.keys.gateway_did, name)
        self._share = Share(hub.database, self.member, folder.keys.gateway)
        self._hub_id = hub.database.setting("id")
        self._first = True

    def run(self, on_sent: Callable[[int], None] = lambda _count: None) -> Outcome:
        """`on_sent` is told of the readings and grains in each commit, and may raise to stop."""
        folder, hub, outcome = self._folder, self._hub, Outcome()
        hub.database.check_version()
        standing = self._replica.standing() or Standing()
        if standing.hub != self._hub_id:
            standing = Standing(self._hub_id, robots=standing.robots)
            self._replica.save(standing)
        self._send(standing, outcome, on_sent)
        head = folder.outbox.head()
        downward = Downward(folder, hub, self._share)
        downward.fetch(standing, retry=self._first)
        self._receive_boards(outcome)
        arrival, self._first = downward.arrival, False
        outcome.received, outcome.removed = arrival.received, arrival.removed
        outcome.refused, outcome.conflicts = arrival.refused, self._replica.conflicts()
        if folder.outbox.head() > head:
            self._send(standing, Outcome(), on_sent)
        if folder.database.setting("memory_model"):
            self._vectors.send()
        return outcome

    @cached_property
    def _vectors(self) -> "VectorSending":
        from ..store.postgres.memory.vectors import VectorSending  # they bring numpy
        from ..store.sqlite.memory.vectors import LocalVectors

        return VectorSending(LocalVectors(self._folder.database), self._share)

    def _send(self, standing: Standing, outcome: Outcome, on_sent: Callable[[int], None]) -> None:
        for taken in send(self._folder, self._hub, self._share, standing, self._batch_bytes):
            outcome.readings += taken.readings
            outcome.grains += taken.grains
            outcome.changes += taken.changes
            outcome.erasures += taken.erasures
            if taken.forked:
                outcome.warnings.append(
                    "this gateway's chain has forked, and the hub keeps both branches: it was"
                    " restored from a backup, or copied, and a copy needs a data folder of its own"
                )
            on_sent(max(0, taken.readings) + taken.grains)

    def _receive_boards(self, outcome: Outcome) -> None:
        handovers = self._hub.handovers
        handovers.clear_taken(self.member.id)
        for handover in handovers.released_to(self.member.id):
            try:
                if device := moving.receive(self._folder, self._hub, handover):
                    outcome.boards.append(device.name)
            except StoreError:
                raise
            except GrainwireError as error:
                outcome.warnings.append(str(error))


def send(
    folder: DataFolder, hub: Hub, share: Share, standing: Standing, batch_bytes: int
) -> Iterator[Taken]:
    """Each step is one commit on the hub. It ends once it has reached the end of the chain."""
    outbox, intake, replica = folder.outbox, Intake(hub, share), folder.replica
    # First, so that an erasure does not wait behind a backlog.
    if destroyed := folder.vault.destroyed():
        alive = {key_id for key_id, exists in hub.vault.deposited(share.id).items() if exists}
        if doomed := destroyed & alive:
            yield Taken(0, 0, 0, intake.destroy_keys(doomed), False)
    if (common := _common_entry(outbox, share)) < standing.sent:
        standing.seen = {}  # the hub was restored, so its counters have started again
    standing.sent = common
    while True:
        mark = intake.journal_mark()
        batch = outbox.batch(standing.sent, mark, batch_bytes)
        _describe(folder, hub, share)
        quiet_ms = abs(now_ms() - (share.progress.synced_ms or 0))
        if batch.links or batch.segments or quiet_ms > _HEARTBEAT_MS:
            if (taken := intake.take(batch)) is None:
                standing.sent = _common_entry(outbox, share)
                continue
            standing.sent += len(batch.links)
            replica.save(standing)
            yield taken
        if batch.journal:
            return


def _common_entry(outbox: Outbox, share: Share) -> int:
    """The last entry that the hub has. Either side may have been restored from a backup."""
    low, high = 0, min(outbox.head(), share.last_entry()[0])
    middle = high
    while low < high:
        if share.has_entry(middle, outbox.hash_at(middle)):
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return low


def _describe(folder: DataFolder, hub: Hub, share: Share) -> None:
    with folder.database.snapshot():
        devices, marks = folder.devices.ever(), folder.replica.boot_marks()
        documents, rejections = folder.settings.documents(), folder.quarantine.rejections()
    with hub.database.transaction():
        hub.catalogue.save_devices(share.id, devices)
        for page in hub.catalogue.changed_pages(share.id, marks):
            with folder.database.snapshot():
                boots, gaps = folder.boots.in_rows(*page), folder.replica.gaps(*page)
            hub.catalogue.save_boots(share.id, page, boots, gaps)
        hub.catalogue.save_report(share.id, documents, rejections)
