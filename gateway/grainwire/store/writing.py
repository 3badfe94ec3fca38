"""Every way that whole grains enter, change and leave. All doors come through here."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ..oms import protection
from ..oms.did import public_keys
from ..oms.errors import GrainError, NotFoundError
from ..oms.fields import context_of, standard_type
from ..oms.grain import Grain, parents, read_trusted
from ..oms.protection import Attempt, policy_of
from ..times import now_ms
from .audit import Audit
from .database import Database, StoreError
from .erasure import Erasure
from .filter import tags
from .goals import check_transition, delegation_of
from .grains import Row
from .guard import Guard, denied
from .readings.merging import Readings, Segments
from .settings import Preset
from .vault import Vault

_IMPLY_SUPERSESSION = {"supersession_justification", "supersession_auth", "invalidation_type"}
_REFUSALS = ("ERR_INVALIDATION_DENIED", "ERR_EVIDENCE_REQUIRED")


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _is_stamped(fields: Mapping[str, Any]) -> bool:
    return bool(_text(context_of(fields).get("gw:device")))


class Writing:
    def __init__(
        self,
        database: Database,
        audit: Audit,
        vault: Vault,
        segments: Segments,
        guard: Guard,
        erasure: Erasure,
    ) -> None:
        self._database = database
        self._audit = audit
        self._vault = vault
        self._segments = segments
        self._readings = Readings(database, segments)
        self._guard = guard
        self._grains = guard.grains
        self._settings = guard.settings
        self._erasure = erasure

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A refusal is recorded although the change is undone; a removal leaves no trace."""
        try:
            with self._erasure.transaction():
                yield
        except GrainError as error:
            if error.code in _REFUSALS:
                self.record_refusal(error)
            raise

    def record_refusal(self, error: GrainError) -> None:
        with suppress(StoreError), self._database.transaction():
            row = error.address and self._grains.find(error.address)
            self._audit.append("refusal", f"grain {row.id}" if row else "", error.code)

    def put(self, grain: Grain) -> None:
        claims = _IMPLY_SUPERSESSION & grain.fields.keys()
        if claims and parents(grain.fields) and not self._grains.find(grain.address):
            raise GrainError("ERR_SCHEMA", f"{min(claims)} claims a supersession: call supersede")
        self.add(grain)

    def holds(self, grain: Grain) -> bool:
        may_be_reading = grain.fields["type"] == "observation"
        return bool(
            self._grains.find(grain.address)
            or (may_be_reading and self._readings.grain(bytes.fromhex(grain.address)))
        )

    def add(self, grain: Grain) -> None:
        if not self.holds(grain):
            self.add_new(grain)

    def add_new(self, grain: Grain) -> None:
        fields = grain.fields
        self.admit(grain)
        self._grains.insert(grain, self._key_for(grain), now_ms())
        self.hide_source(grain)
        if fields["type"] == "consent" and fields.get("is_withdrawal") is True:
            self._erasure.withdraw(grain)

    def is_ordinary(self, grain: Grain, preset: Preset) -> bool:
        """Whether `add_new` would only insert it, as a public grain."""
        fields = grain.fields
        if grain.deviation or "user_id" in fields or "processing_basis" in fields:
            return False
        if fields["type"] == "consent" or standard_type(fields["type"]) is None:
            return False
        if preset.personal and any(tag.startswith(preset.personal) for tag in tags(fields)):
            return False
        return "derived_from" not in fields or not (_is_stamped(fields) or self._key_for(grain))

    def admit(self, grain: Grain) -> None:
        """Raises if this store may not hold the grain."""
        fields, preset = grain.fields, self._settings.preset()
        user, basis = fields.get("user_id"), _text(fields.get("processing_basis"))
        if user is None and any(tag.startswith(preset.personal) for tag in tags(fields)):
            raise GrainError("ERR_SCHEMA", "this store's preset needs a user_id on personal data")
        if basis and self._erasure.is_withdrawn(basis):
            raise GrainError("ERR_SCHEMA", "the consent in processing_basis has been withdrawn")
        if preset.needs_consent and user is not None and fields["type"] != "consent" and not basis:
            raise GrainError(
                "ERR_SCHEMA", "this store's preset needs a processing_basis with a user_id"
            )

    def supersede(
        self, address: str, new: Grain, justification: str | None, at_ms: int | None = None
    ) -> None:
        old = self.row(address)
        if old.state.superseded_by == new.address:
            return
        attempt = self._attempt(old, new, justification)
        inherits = self._guard.check(old, attempt, supersedes=True)
        if old.state.superseded_by:
            reason = f"{address} is already superseded by {old.state.superseded_by}"
            raise GrainError("ERR_INVALIDATION_DENIED", reason)
        check_transition(self._guard, old, new, is_history=at_ms is not None and not inherits)
        rule = self._guard.safety_rule(old, attempt.now_ms)
        if rule and "invalidation_policy" not in new.fields:  # a changed rule is still a rule
            inherits = rule.grain.address
        self.add(new)
        successor = self.row(new.address)
        if old.id in (row.id for row in self._guard.lineage(successor)):
            raise GrainError("ERR_SCHEMA", "a grain cannot supersede itself, or its own successor")
        if successor.state.system_valid_to and (inherits or self._guard.binds_successors(old)):
            # Else its own ending would have escaped the policy.
            raise denied(address, "its successor must still be in force")
        # An import replays changes by these times, so a clock that goes back must not reorder them.
        before = (row.state.system_valid_to or 0 for row in self._grains.superseded_by(address))
        ended = old.state.system_valid_to or at_ms or max([now_ms(), *before])
        changes = {"superseded_by": new.address, "justification": justification}
        self._grains.change(old, "supersede", system_valid_to=ended, **changes)
        if inherits and not successor.state.inherits:
            self._grains.change(successor, "state", inherits=inherits)

    def contradict(
        self,
        address: str,
        by: Grain | None,
        justification: str | None,
        at_ms: int | None = None,
        **state: object,
    ) -> None:
        """Take a grain out of force with no successor, or change its standing, under its policy."""
        row = self.row(address)
        state = state or {"contradicted": True, "verification_status": "contested"}
        if all(getattr(row.state, name) == value for name, value in state.items()):
            return
        self._guard.check(row, self._attempt(row, by, justification))
        if state.get("superseded_by") and delegation_of(self._guard, row):
            raise denied(address, "a delegation is superseded only by a signed grain that is here")
        if by:
            self.add(by)
        if state.get("contradicted") or state.get("verification_status") == "retracted":
            state.setdefault("system_valid_to", row.state.system_valid_to or at_ms or now_ms())
        proof = {"invalidated_by": by and by.address, "justification": justification}
        state |= {name: value for name, value in proof.items() if value}
        self._grains.change(row, "contradict", **state)

    def retract(self, address: str, justification: str) -> None:
        self.contradict(address, None, justification, verification_status="retracted")

    def lift_hold(self, address: str, by: Grain) -> None:
        row = self.row(address)
        policy = policy_of(row.grain.fields)
        signed = protection.signed_for_this(self._attempt(row, by, None), policy)
        if not (policy.get("mode") == "hold" and signed and address in parents(by.fields)):
            raise denied(
                address,
                "a hold is lifted by a grain derived from it, signed by an authorised DID",
            )
        self.add(by)
        self._grains.change(row, "state", hold_lifted=True, invalidated_by=by.address)

    def delete(self, address: str, justification: str | None) -> None:
        row = self.row(address)
        self._guard.check_removal(row, self._attempt(row, None, justification))
        self._erasure.remove(row.id, "delete")
        self._remove_sources(row, "delete")

    def trust(self, document: Mapping[str, Any]) -> str:
        """Take a DID document, unless that would hand a rule in force to another key."""
        before = self._settings.documents()
        did = self._settings.trust(document)
        if did in before and any(
            key not in public_keys(did, before) for key in public_keys(did, {did: document})
        ):
            for rule in self._guard.rules(now_ms()):
                holders = self._guard.holders(rule).values()
                if any(did in protection.authorised(policy_of(h.grain.fields)) for h in holders):
                    raise denied(rule.grain.address, f"a new key for {did} could change it")
        return did

    def expire(self, row: Row) -> None:
        """Remove a grain that retention has cleared, with the board's grain that it hides."""
        self._grains.remove(row.id, "expire")
        self._remove_sources(row, "expire")

    def _remove_sources(self, row: Row, kind: str) -> None:
        grains = self._grains
        for source in filter(None, map(grains.find, parents(row.grain.fields))):
            if source.state.is_source and not grains.is_cited(source.grain.address):
                grains.remove(source.id, kind)

    def row(self, address: str) -> Row:
        """A board's reading gets a row of its own once it needs a state."""
        if row := self._grains.find(address):
            return row
        for data in self._segments.extract(bytes.fromhex(address)):
            grain = read_trusted(data)
            if not self._grains.find(grain.address):  # equal readings share a board's grain
                self._grains.insert(grain, None, grain.time_ms)
            self.hide_source(grain)
        if row := self._grains.find(address):
            return row
        raise NotFoundError(f"no grain has the address {address}")

    def _attempt(self, row: Row, by: Grain | None, justification: str | None) -> Attempt:
        return Attempt(row.grain, by, justification, now_ms(), self._settings.documents())

    def _key_for(self, grain: Grain) -> str | None:
        fields = grain.fields
        user, basis = fields.get("user_id"), _text(fields.get("processing_basis"))
        if user is not None or basis:
            return self._vault.key_for(None if user is None else str(user), basis)
        if "invalidation_policy" in fields:
            return None
        # What is derived from personal data is personal too.
        sources = filter(None, map(self._grains.find, parents(fields)))
        return next((row.key_id for row in sources if row.key_id), None)

    def hide_source(self, upgraded: Grain) -> None:
        """If it is a device's reading, queries leave out the board's grain from now on."""
        if not _is_stamped(upgraded.fields):
            return
        for row in filter(None, map(self._grains.find, parents(upgraded.fields)[:1])):
            fields = row.grain.fields
            same = all(
                upgraded.fields.get(n) == v
                for n, v in fields.items()
                if n in ("type", "observer_id", "object")
            )
            unprotected = "invalidation_policy" not in fields and not parents(fields)
            is_shown = standard_type(fields["type"]) == "observation" and not row.state.is_source
            if same and unprotected and is_shown:
                self._grains.change(row, "state", is_source=True)
