"""The way down: goals, workflows and rules for this gateway, and what became of its own grains.

A later version, a result or an ending comes to every gateway that holds the grain. A deletion comes
to those that had the grain from the deleter, and the hub's own to every holder. What a gateway
refuses is audited, listed by `hub status`, and tried again.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from ..mission.delegation import check_delegation
from ..mission.traces import closure
from ..oms.errors import GrainError
from ..oms.fields import standard_type
from ..oms.grain import Grain, read_trusted
from ..oms.protection import OPEN_MODES, Attempt, policy_of
from ..store.damage import UNREADABLE
from ..store.database import StoreError
from ..store.filter import columns
from ..store.goals import check_transition, is_goal
from ..store.grains import Row, State
from ..store.guard import denied, refusal
from ..store.postgres.administration import Member
from ..store.postgres.connection import HUB
from ..store.postgres.hub import Hub
from ..store.postgres.intake import Intake
from ..store.postgres.news import Absence, Change
from ..store.postgres.share import Share
from ..store.replication import EVERYONE, addressee
from ..store.sqlite.folder import DataFolder
from ..store.sqlite.replica import Refusal, Standing
from ..times import now_ms

_CHANGES_A_STEP = 5000


class Version(NamedTuple):
    address: str
    data: bytes
    holder: int  # the gateway that had it first
    states: list[tuple[int, State]]  # what each gateway says of it


class Parcel(NamedTuple):
    """A grain with what must travel with it, fetched before any local lock is taken."""

    versions: list[Version]  # of the grain itself, oldest first, with any rivals
    attached: list[Version]  # such as a goal's workflows and evidence


def fetch(hub: Hub, me: Member, address: str, *, whole: bool) -> Parcel:
    """`whole` brings the earlier versions too. Personal data never travels between gateways."""
    with hub.database.snapshot():
        row = hub.grains.find(address)
        if row is None or row.key_id:
            return Parcel([], [])
        first = hub.guard.lineage(row)[0] if whole else row
        versions = _following(hub, [first.grain.address, address])
        named = [state.invalidated_by for one in versions for _, state in one.states]
        if is_goal(row.grain.fields):
            named += closure(hub, address)
        own = {version.address for version in versions}
        attached = _following(hub, [other for other in named if other], own)
        # A board's grain must be there before its upgraded one, which then stands for both.
        attached.sort(key=lambda one: bool(columns(read_trusted(one.data).fields)["device"]))
        erased = hub.news.erased_by(me, own | {version.address for version in attached})
    return Parcel(*([v for v in part if v.address not in erased] for part in (versions, attached)))


def _following(hub: Hub, starts: list[str], left_out: set[str] | None = None) -> list[Version]:
    """These grains, each followed by its successors on any gateway."""
    found: dict[str, Version] = {}
    stack = starts[::-1]
    while stack:
        address = stack.pop()
        if address in found or address in (left_out or ()):
            continue
        if copies := hub.grains.copies(address):
            if any(copy.row.key_id for copy in copies):
                continue
            first = min(copies, key=lambda copy: copy.row.stored_ms)
            states = [(copy.gateway, copy.row.state) for copy in copies]
            found[address] = Version(address, first.row.grain.data, first.gateway, states)
            stack += [state.superseded_by for _, state in states[::-1] if state.superseded_by]
        elif held := hub.segments.reading(bytes.fromhex(address)):
            found[address] = Version(address, *held, [])
    return list(found.values())


class Arrival:
    """What comes down passes the same door as any other write, and needs a signature besides.

    Use it inside a transaction of the gateway's store.
    """

    def __init__(self, folder: DataFolder, me: int, names: Mapping[int, str]) -> None:
        self.received = self.removed = 0
        self.refused: list[Refusal] = []
        self._folder = folder
        self._replica = folder.replica
        self._me = me
        self._names = names

    def take(self, parcel: Parcel) -> None:
        """Evidence must be here before the change that rests on it, and only for a sound grain."""
        if not parcel.versions:
            return
        first = parcel.versions[0]
        with self.checking(first.address, first.holder):
            self._add(first)
        if self._folder.grains.find(first.address):
            self._take_all(parcel.attached)
            self._take_all(parcel.versions)

    def remove(self, row: Row, kind: str, sender: int) -> None:
        folder, address = self._folder, row.grain.address
        with self.checking(address, sender):
            if kind == "delete":
                folder.writing.delete(address, f"removed by {self._names[sender]}")
            elif reason := folder.guard.kept_by_law(row, now_ms()):
                raise denied(address, reason)
            else:
                folder.erasure.remove(row.id, kind)
            self.removed += 1

    @contextmanager
    def checking(self, address: str, sender: int) -> Iterator[None]:
        """What is refused is undone, recorded once, and holds up nothing else."""
        counts = (self.received, self.removed)
        try:
            with self._folder.database.savepoint():
                yield
        except GrainError as error:
            self.received, self.removed = counts
            self.refuse(address, sender, error)

    def refuse(self, address: str, sender: int, error: GrainError) -> None:
        if self._replica.note_refusal(one := Refusal(address, self._names[sender], str(error))):
            self._folder.writing.record_refusal(error)
            self.refused.append(one)

    def _take_all(self, versions: list[Version]) -> None:
        """A successor enters only by superseding, so that its predecessor's policy is asked."""
        known = {version.address: version for version in versions}
        successors = {state.superseded_by for one in versions for _, state in one.states}
        for version in versions:
            if version.address not in successors:
                with self.checking(version.address, version.holder):
                    self._add(version)
        for version in _in_order(versions):
            for sender, state in version.states:
                if sender != self._me and self._folder.grains.find(version.address):
                    self._follow(version.address, sender, state, known)

    def _follow(
        self, address: str, sender: int, state: State, known: Mapping[str, Version]
    ) -> None:
        """Only what cannot be undone travels between gateways, so that their copies settle."""
        writing, why = self._folder.writing, state.justification
        own = writing.row(address).state
        if state.hold_lifted and not own.hold_lifted and (by := self._held(state.invalidated_by)):
            with self.checking(address, sender):
                writing.lift_hold(address, by)
        if (new := known.get(state.superseded_by or "")) and own.superseded_by != new.address:
            with self.checking(new.address, sender):
                self._supersede(writing.row(address), new, why)
        changes: dict[str, object] = {"contradicted": True} if state.contradicted else {}
        status = state.verification_status
        if own.verification_status != "retracted" and (
            status == "retracted" or (status != "unverified" and (sender == HUB or changes))
        ):
            changes["verification_status"] = status
        if changes and not (own.contradicted and sender != HUB and status != "retracted"):
            with self.checking(address, sender):
                writing.contradict(address, self._held(state.invalidated_by), why, None, **changes)

    def _supersede(self, old: Row, version: Version, why: str | None) -> None:
        folder = self._folder
        is_held = folder.grains.find(version.address) is not None
        if not is_held and self._replica.sender_of(version.address):
            return
        new = self._checked(version, old)
        if old.state.superseded_by:  # a rival: it stands beside our own, as a conflict
            attempt = Attempt(old.grain, new, why, now_ms(), folder.settings.documents())
            folder.guard.check(old, attempt, supersedes=True)
            check_transition(folder.guard, old, new, is_history=True)
            folder.writing.add(new)
        else:
            folder.writing.supersede(old.grain.address, new, why, now_ms())
        self._replica.clear_refusal(version.address)
        if not is_held:
            self._received(version)

    def _add(self, version: Version) -> None:
        """What has come once, and has gone since, does not come again."""
        folder = self._folder
        if not (folder.queries.grain(version.address) or self._replica.sender_of(version.address)):
            grain = self._checked(version, None)
            check_delegation(folder, grain)
            folder.writing.add_new(grain)
            self._replica.clear_refusal(version.address)
            self._received(version)

    def _received(self, version: Version) -> None:
        self._replica.note_received(version.address, self._names[version.holder])
        self.received += 1

    def _checked(self, version: Version, old: Row | None) -> Grain:
        grain = self._folder.settings.read(version.data, loose=True)
        fields, kind = grain.fields, standard_type(grain.fields["type"])
        if kind == "consent" or "user_id" in fields or "processing_basis" in fields:
            raise refusal("ERR_SCHEMA", version.address, "personal data stays on its gateway")
        # An unsigned task that this gateway holds of its own accord may go on unsigned.
        is_task = kind in ("goal", "workflow") and not (old and old.grain.data[0] == 1)
        if is_task or policy_of(fields).get("mode") not in OPEN_MODES:
            if grain.signer is None:
                reason = "a goal, a workflow or a rule from the hub must be signed"
                raise refusal("ERR_INTEGRITY", version.address, reason)
            if fields.get("author_did", grain.signer) != grain.signer and old is None:
                reason = "it is signed by another than its author_did"
                raise refusal("ERR_INTEGRITY", version.address, reason)
        return grain

    def _held(self, address: str | None) -> Grain | None:
        data = address and self._folder.queries.grain(address)
        return self._folder.settings.read(data, loose=True) if data else None


def _in_order(versions: list[Version]) -> Iterator[Version]:
    """Each after the version that it supersedes."""
    known = {version.address: version for version in versions}
    successors = {state.superseded_by for one in versions for _, state in one.states}
    queue = [version.address for version in versions if version.address not in successors]
    for address in queue:
        if version := known.pop(address, None):
            yield version
            queue += [state.superseded_by for _, state in version.states if state.superseded_by]


class Downward:
    def __init__(self, folder: DataFolder, hub: Hub, share: Share) -> None:
        self._folder = folder
        self._hub = hub
        self._share = share
        self._me = share.member
        self._replica = folder.replica
        self._names: dict[int, str] = {}
        self.arrival = Arrival(folder, share.id, self._names)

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
        withdrawn = False
        for sender, until in sorted(counters.items()):
            after = standing.seen.get(str(sender), 0)
            retry |= after != until and sender != me.id
            # A counter that has gone back is that of a hub that was restored.
            for start in range(after if after <= until else 0, until, _CHANGES_A_STEP):
                span = (sender, start, min(until, start + _CHANGES_A_STEP))
                self._remove(sender, hub.news.absences(me, *span))
                withdrawn = withdrawn or hub.news.has_withdrawn(*span)
                for change in dict.fromkeys(hub.news.changes(me, names, *span)):
                    self._take(change, sender)
                    touched.add(change.address)
            if after != until:
                standing.seen[str(sender)] = until
        if withdrawn:
            Intake(hub, self._share).recount()
        for refused in replica.refusals() if retry else ():
            self._retry(refused.address, names)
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
            except UNREADABLE as error:  # one odd grain must not stop all that follows it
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
        if folder.outbox.origin(absence.subject) == absence.origin:
            return folder.grains.numbered(int(absence.subject.split()[1]))
        if address and not folder.grains.find(address) and folder.queries.grain(address):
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
                    for row in folder.grains.under_key(key_id):
                        self.arrival.remove(row, "erase", HUB)
                    if not folder.grains.under_key(key_id):
                        folder.vault.destroy(key_id)
