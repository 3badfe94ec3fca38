"""One pass: up, then down, and up again with whatever came down."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from ..oms.errors import GrainwireError
from ..store.database import StoreError
from ..store.folder import DataFolder
from ..store.hub.folder import HubFolder
from ..store.replica.outbox import Outbox
from ..store.replica.state import Conflict, Refusal, Replica, Standing
from . import moving
from .downward import Downward
from .upward import send

if TYPE_CHECKING:
    from ..store.hub.views.sending import VectorSending

_BATCH_BYTES = 2 << 20  # some 180,000 readings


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
    replica = Replica(folder)
    standing = replica.standing() or Standing()
    standing.robots = standing.robots if robots is None else sorted(set(robots))
    replica.save(standing)


class Replication:
    """Over one connection. After a failure, make a new one."""

    def __init__(
        self,
        folder: DataFolder,
        hub: HubFolder,
        name: str | None = None,
        batch_bytes: int = _BATCH_BYTES,
    ) -> None:
        self._batch_bytes = batch_bytes
        self._folder = folder
        self._hub = hub
        self._replica = Replica(folder)
        self.member = hub.members.join(folder.keys.gateway_did, name)
        self._share = hub.share(self.member, folder.keys.gateway)
        self._hub_id = hub.database.setting("id")
        self._first = True

    def run(self, on_sent: Callable[[int], None] = lambda _count: None) -> Outcome:
        """`on_sent` is told of the readings and grains in each commit, and may raise to stop."""
        folder, hub, outcome = self._folder, self._hub, Outcome()
        hub.require_version()
        standing = self._replica.standing() or Standing()
        if standing.hub != self._hub_id:
            standing = Standing(self._hub_id, robots=standing.robots)
            self._replica.save(standing)
        self._send(standing, outcome, on_sent)
        head = Outbox(folder).head()
        downward = Downward(folder, hub, self.member)
        downward.fetch(standing, retry=self._first)
        self._receive_boards(outcome)
        arrival, self._first = downward.arrival, False
        outcome.received, outcome.removed = arrival.received, arrival.removed
        outcome.refused, outcome.conflicts = arrival.refused, self._replica.conflicts()
        if Outbox(folder).head() > head:
            self._send(standing, Outcome(), on_sent)
        if folder.database.setting("memory_model"):
            self._vectors.send()
        return outcome

    @cached_property
    def _vectors(self) -> "VectorSending":
        from ..store.hub.views.sending import VectorSending  # it brings numpy

        return VectorSending(self._folder, self._share)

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
