"""What comes down passes the same door as any other write, and needs a signature besides."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..mission.delegation import check_delegation
from ..oms.errors import GrainError
from ..oms.fields import standard_type
from ..oms.grain import Grain
from ..oms.protection import OPEN_MODES, Attempt, policy_of
from ..store.folder import DataFolder
from ..store.grains import Row, State
from ..store.guard import denied, refusal
from ..store.hub.migration import HUB
from ..store.mission_goals import check_transition
from ..store.replica.state import Refusal, Replica
from ..store.wall_clock import now_ms
from .parcel import Parcel, Version


class Arrival:
    """Inside a transaction of the gateway's store."""

    def __init__(self, folder: DataFolder, me: int, names: Mapping[int, str]) -> None:
        self.received = self.removed = 0
        self.refused: list[Refusal] = []
        self._folder = folder
        self._replica = Replica(folder)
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
            check_transition(folder, old, new, is_history=True)
            folder.writing.add(new)
        else:
            folder.writing.supersede(old.grain.address, new, why, now_ms())
        self._replica.clear_refusal(version.address)
        if not is_held:
            self._received(version)

    def _add(self, version: Version) -> None:
        """What has come once, and has gone since, does not come again."""
        folder = self._folder
        if not (folder.finding.grain(version.address) or self._replica.sender_of(version.address)):
            grain = self._checked(version, None)
            check_delegation(folder, grain)
            folder.writing.add_new(grain)
            self._replica.clear_refusal(version.address)
            self._received(version)

    def _received(self, version: Version) -> None:
        self._replica.note_received(version.address, self._names[version.holder])
        self.received += 1

    def _checked(self, version: Version, old: Row | None) -> Grain:
        grain = self._folder.writing.read(version.data, loose=True)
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
        data = address and self._folder.finding.grain(address)
        return self._folder.writing.read(data, loose=True) if data else None


def _in_order(versions: list[Version]) -> Iterator[Version]:
    """Each after the version that it supersedes."""
    known = {version.address: version for version in versions}
    successors = {state.superseded_by for one in versions for _, state in one.states}
    queue = [version.address for version in versions if version.address not in successors]
    for address in queue:
        if version := known.pop(address, None):
            yield version
            queue += [state.superseded_by for _, state in version.states if state.superseded_by]
