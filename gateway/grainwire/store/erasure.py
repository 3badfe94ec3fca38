"""Removal that leaves no trace: of a grain, of a person, or of all that a consent allowed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from ..oms import canonical
from ..oms.compaction import compact
from ..oms.errors import GrainError
from ..oms.fields import fields_of
from ..oms.grain import Grain, parents
from ..oms.protection import Attempt
from ..times import now_ms
from .grains import CITES, DERIVES, Row
from .guard import Guard, denied
from .vault import Vault

_OWN_TERMS = {"invalidation_policy", "user_id", "processing_basis"}


class Shredder(Protocol):
    """What a database does so that nothing is left of a grain."""

    def transaction(self) -> AbstractContextManager[None]:
        """The only kind in which grains may be changed or shredded."""

    def shred(self, row_id: int, kind: str) -> None: ...

    def shred_quarantined(self, data: bytes) -> None:
        """Whatever was refused and has these bytes in it."""


class Erasure:
    def __init__(self, guard: Guard, vault: Vault, shredder: Shredder) -> None:
        self._guard = guard
        self._grains = guard.grains
        self._vault = vault
        self._shredder = shredder
        self._doomed_keys: set[str] = set()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self._shredder.transaction():
                yield
                for key_id in self._doomed_keys:  # first, so that a crash cannot leave them usable
                    self._vault.destroy(key_id)
        finally:
            self._doomed_keys.clear()

    def remove(self, row_id: int, kind: str) -> None:
        self._shredder.shred(row_id, kind)

    def erase(self, user_id: str) -> int:
        """All of a person's grains and what was derived from them, or nothing."""
        keys = self._vault.keys_of(user_id=user_id)
        rows = self._with_descendants(self._under(keys))
        for row in rows:
            if reason := self._guard.kept_by_law(row, now_ms()):
                raise denied(row.grain.address, reason)
        for row in rows:
            self.remove(row.id, "erase")
        self._doomed_keys.update(keys)
        # A device may not send personal data, so any that it did lies in the quarantine.
        self._shredder.shred_quarantined(
            canonical.pack(compact({"user_id": user_id}, fields_of("fact")))[1:]
        )
        return len(rows)

    def _withdraws(self, withdrawal: Grain, consent: Grain) -> bool:
        """Only the consent's own subject can, and only with its signer's key if it was signed."""
        fields = withdrawal.fields
        if fields["type"] != "consent" or fields.get("is_withdrawal") is not True:
            return False
        same = fields.get("subject_did") == consent.fields.get("subject_did")
        signers = (
            self._guard.settings.read(consent.data, loose=True).signer,
            consent.fields.get("subject_did"),
        )
        proven = (
            signers[0] is None
            or self._guard.settings.read(withdrawal.data, loose=True).signer in signers
        )
        return same and proven and fields.get("prior_consent") == consent.address

    def is_withdrawn(self, basis: str) -> bool:
        grains = self._grains
        for consent in filter(None, map(grains.find, parents({"derived_from": basis}))):
            naming = grains.linking_to(basis, CITES) + grains.linking_to(basis, DERIVES)
            return any(self._withdraws(row.grain, consent.grain) for row in naming)
        return False

    def withdraw(self, withdrawal: Grain) -> None:
        prior = parents({"derived_from": withdrawal.fields.get("prior_consent")})
        for consent in filter(None, map(self._grains.find, prior)):
            if not self._withdraws(withdrawal, consent.grain):
                raise denied(
                    consent.grain.address, "only its own subject or signer can withdraw it"
                )
            keys = set(self._vault.keys_of(basis=consent.grain.address))
            for row in self._with_descendants(self._under(sorted(keys))):
                try:
                    self._guard.check_removal(
                        row, Attempt(row.grain, None, "consent withdrawn", now_ms(), {})
                    )
                    self.remove(row.id, "erase")
                except GrainError:
                    keys.discard(row.key_id)
            self._doomed_keys |= keys

    def _under(self, keys: list[str]) -> list[Row]:
        return [row for key_id in keys for row in self._grains.under_key(key_id)]

    def _with_descendants(self, rows: list[Row]) -> list[Row]:
        seen = {row.id for row in rows}
        for row in rows:
            for child in self._grains.linking_to(row.grain.address, DERIVES):
                if child.id not in seen and not _OWN_TERMS & child.grain.fields.keys():
                    seen.add(child.id)
                    rows.append(child)
        return rows
