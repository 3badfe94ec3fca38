"""Removal that leaves no trace: of a grain, of a person, or of all that a consent allowed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..oms import canonical
from ..oms.compaction import compact
from ..oms.errors import GrainError
from ..oms.fields import fields_of
from ..oms.grain import Grain, parents
from ..oms.protection import Attempt
from .grains import CITES, DERIVES, Row
from .guard import denied
from .wall_clock import now_ms

if TYPE_CHECKING:
    from .folder import DataFolder


class Erasure:
    def __init__(self, folder: "DataFolder") -> None:
        self._folder = folder
        self._doomed_keys: set[str] = set()
        self._released: set[str] = set()  # content that the removed grains named
        self._removed = False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self._folder.database.transaction():
                yield
                for key_id in self._doomed_keys:  # first, so that a crash cannot leave them usable
                    self._folder.vault.destroy(key_id)
            if self._removed:
                self._folder.content.release(self._released)
                self._scrub()
        finally:
            self._doomed_keys.clear()
            self._released.clear()
            self._removed = False

    def erase(self, user_id: str) -> int:
        """All of a person's grains and what was derived from them, or nothing."""
        folder = self._folder
        keys = folder.vault.keys_of(user_id=user_id)
        rows = self._with_descendants(self._under(keys))
        for row in rows:
            if reason := folder.guard.kept_by_law(row, now_ms()):
                raise denied(row.grain.address, reason)
        for row in rows:
            self.remove(row.id, "erase")
        self._doomed_keys.update(keys)
        self._overwrite_deletions()
        # A device may not send personal data, so any that it did lies in the quarantine.
        folder.quarantine.drop_containing(
            canonical.pack(compact({"user_id": user_id}, fields_of("fact")))[1:]
        )
        return len(rows)

    def forget_erased(self) -> None:
        """After a restore: remove the rows whose keys have been destroyed since."""
        folder = self._folder
        sql = "SELECT id, key_id, blob FROM grains WHERE key_id IS NOT NULL"
        rows = folder.database.each(sql)
        for row_id in [row[0] for row in rows if folder.grains.opened(*row[1:]) is None]:
            self.remove(row_id, "erase")

    def _withdraws(self, withdrawal: Grain, consent: Grain) -> bool:
        """Only the consent's own subject can, and only with its signer's key if it was signed."""
        fields = withdrawal.fields
        if fields["type"] != "consent" or fields.get("is_withdrawal") is not True:
            return False
        same = fields.get("subject_did") == consent.fields.get("subject_did")
        signers = (
            self._folder.writing.read(consent.data, loose=True).signer,
            consent.fields.get("subject_did"),
        )
        proven = (
            signers[0] is None
            or self._folder.writing.read(withdrawal.data, loose=True).signer in signers
        )
        return same and proven and fields.get("prior_consent") == consent.address

    def is_withdrawn(self, basis: str) -> bool:
        grains = self._folder.grains
        for consent in filter(None, map(grains.find, parents({"derived_from": basis}))):
            naming = grains.linking_to(basis, CITES) + grains.linking_to(basis, DERIVES)
            return any(self._withdraws(row.grain, consent.grain) for row in naming)
        return False

    def withdraw(self, withdrawal: Grain) -> None:
        folder = self._folder
        prior = parents({"derived_from": withdrawal.fields.get("prior_consent")})
        for consent in filter(None, map(folder.grains.find, prior)):
            if not self._withdraws(withdrawal, consent.grain):
                raise denied(
                    consent.grain.address, "only its own subject or signer can withdraw it"
                )
            keys = set(folder.vault.keys_of(basis=consent.grain.address))
            for row in self._with_descendants(self._under(sorted(keys))):
                try:
                    folder.guard.check_removal(
                        row, Attempt(row.grain, None, "consent withdrawn", now_ms(), {})
                    )
                    self.remove(row.id, "erase")
                except GrainError:
                    keys.discard(row.key_id)
            self._doomed_keys |= keys

    def _under(self, keys: list[str]) -> list[Row]:
        return [row for key_id in keys for row in self._folder.grains.select("key_id = ?", key_id)]

    def _with_descendants(self, rows: list[Row]) -> list[Row]:
        seen = {row.id for row in rows}
        for row in rows:
            for child in self._folder.grains.linking_to(row.grain.address, DERIVES):
                own = {
                    "invalidation_policy",
                    "user_id",
                    "processing_basis",
                } & child.grain.fields.keys()
                if child.id not in seen and not own:
                    seen.add(child.id)
                    rows.append(child)
        return rows

    def remove(self, row_id: int, kind: str) -> None:
        self._overwrite_deletions()
        self._released |= self._folder.content.named_by(row_id)
        self._folder.grains.remove(row_id, kind)

    def _overwrite_deletions(self) -> None:
        self._folder.database.run("PRAGMA secure_delete = ON")
        self._removed = True

    def _scrub(self) -> None:
        """The full-text indexes and the log keep what was deleted until they are rewritten."""
        database = self._folder.database
        for index in ("words", "memory_words"):
            database.run(f"INSERT INTO {index} ({index}) VALUES ('optimize')")
        database.all("PRAGMA wal_checkpoint(TRUNCATE)")
