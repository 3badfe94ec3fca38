"""The way down: goals, workflows and rules for this gateway, and what became of its own grains."""

from collections.abc import Iterable

from ..oms.errors import GrainError
from ..oms.fields import standard_type
from ..store.database import StoreError
from ..store.folder import DataFolder
from ..store.grains import Row
from ..store.hub.copies import DAMAGE
from ..store.hub.folder import HubFolder
from ..store.hub.members import Member
from ..store.hub.migration import HUB
from ..store.hub.news import Absence, Change
from ..store.replica.addressees import EVERYONE, addressee
from ..store.replica.outbox import Outbox
from ..store.replica.state import Replica, Standing
from .arrival import Arrival
from .parcel import fetch

_CHANGES_A_STEP = 5000


class Downward:
    def __init__(self, folder: DataFolder, hub: HubFolder, me: Member) -> None:
        self._folder = folder
        self._hub = hub
        self._me = me
        self._replica = Replica(folder)
        self._names: dict[int, str] = {}
        self.arrival = Arrival(folder, me.id, self._names)

    def fetch(self, standing: Standing, *, retry: bool) -> None:
        """Taking a thing twice does nothing, so the cursors are saved last."""
        hub, me, replica = self._hub, self._me, self._replica
        names = sorted({me.name, me.did or "", EVERYONE, *standing.robots})
        if names != standing.names:
            standing.names, standing.seen = names, {}
        counters = hub.news.counters()
        self._names |= {member.id: member.name for member in hub.members.all()}
        touched = {conflict.address for conflict in replica.conflicts()}
        self._erase_under_destroyed_keys()
        for sender, until in sorted(counters.items()):
            after = standing.seen.get(str(sender), 0)
            retry |= after != until and sender != me.id
            # A counter that has gone back is that of a hub that was restored.
            for start in range(after if after <= until else 0, until, _CHANGES_A_STEP):
                span = (sender, start, min(until, start + _CHANGES_A_STEP))
                self._remove(sender, hub.news.absences(me, *span))
                for change in dict.fromkeys(hub.news.changes(me, names, *span)):
                    self._take(change, sender)
                    touched.add(change.address)
            if after != until:
                standing.seen[str(sender)] = until
        for refusal in replica.refusals() if retry else ():
            self._retry(refusal.address, names)
        if touched:
            replica.set_conflicts(hub.news.conflicts(touched))
        replica.save(standing)

    def _take(self, change: Change, sender: int) -> None:
        row = self._folder.grains.find(change.address)
        if change.addressed or (row and (sender == HUB or self._is_shared(row))):
            try:
                parcel = fetch(self._hub, self._me, change.address, whole=row is None)
                with self._folder.writing.transaction():
                    self.arrival.take(parcel)
            except StoreError:
                raise
            except DAMAGE as error:  # one odd grain must not stop all that follows it
                with self._folder.writing.transaction():
                    reason = f"it cannot be used: {error}"
                    self.arrival.refuse(change.address, sender, GrainError("ERR_SCHEMA", reason))

    def _is_shared(self, row: Row) -> bool:
        """Another gateway's word on any other grain stays on the hub."""
        fields = row.grain.fields
        is_task = standard_type(fields["type"]) in ("goal", "workflow")
        return bool(is_task or addressee(fields) or self._replica.sender_of(row.grain.address))

    def _retry(self, address: str, names: list[str]) -> None:
        """It may pass now: its evidence has come, or its signer's document."""
        row = self._hub.grains.find(address)
        if row is None and not self._folder.grains.find(address):
            with self._folder.database.transaction():
                self._replica.clear_refusal(address)
        elif row and not self._folder.grains.find(address):
            first = self._hub.guard.lineage(row)[0].grain
            addressed = addressee(first.fields, from_hub=True) in names
            self._take(Change(first.address, addressed), HUB)

    def _remove(self, sender: int, absences: Iterable[Absence]) -> None:
        folder = self._folder
        for absence in absences:
            if (row := self._removed_row(sender, absence)) is not None:
                kind = absence.kind if absence.holder == self._me.id else "delete"
                with folder.writing.transaction():
                    if folder.grains.find(row.grain.address):
                        self.arrival.remove(row, kind, sender)

    def _removed_row(self, sender: int, absence: Absence) -> Row | None:
        folder, address = self._folder, absence.address and absence.address.hex()
        if absence.holder != self._me.id:  # only whoever sent a grain down can take it back
            sent = address and self._replica.sender_of(address) == self._names[sender]
            return folder.grains.find(address) if address and sent else None
        if Outbox(folder).origin(absence.subject) == absence.origin:
            return next(folder.grains.select("id = ?", int(absence.subject.split()[1])), None)
        if address and not folder.grains.find(address) and folder.finding.grain(address):
            with folder.writing.transaction():  # a restore has brought a deleted reading back
                return folder.writing.row(address)
        return None

    def _erase_under_destroyed_keys(self) -> None:
        folder = self._folder
        deposited = self._hub.vault.deposited(self._me.id)
        destroyed = {key_id for key_id, exists in deposited.items() if not exists}
        for key_id in destroyed - folder.vault.destroyed() if destroyed else ():
            if folder.vault.key(key_id):
                with folder.writing.transaction():
                    for row in list(folder.grains.select("key_id = ?", key_id)):
                        self.arrival.remove(row, "erase", HUB)
                    if next(folder.grains.select("key_id = ?", key_id), None) is None:
                        folder.vault.destroy(key_id)
