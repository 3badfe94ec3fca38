"""Removal that leaves no trace: of a grain, of a person, or of all that a consent allowed.

Content that only the removed grains named goes with them, unless another program stores it again
in the same instant.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol

from ..oms import canonical
from ..oms.compaction import compact
from ..oms.errors import ArgumentError, GrainError
from ..oms.fields import fields_of
from ..oms.grain import Grain, parents, read_trusted
from ..oms.protection import Attempt
from ..times import now_ms
from .content import digests_in
from .filter import Filter
from .grains import CITES, DERIVES, Row
from .guard import Guard, denied
from .readings.merging import Readings, Segments
from .vault import Vault

_OWN_TERMS = {"invalidation_policy", "user_id", "processing_basis"}


class Shredder(Protocol):
    """What a database does so that nothing is left of a grain."""

    def transaction(self) -> AbstractContextManager[None]:
        """The only kind in which grains may be changed or shredded."""

    def shred(self, row_id: int, kind: str) -> None: ...

    def shred_quarantined(self, data: bytes) -> None:
        """Whatever was refused and has these bytes in it."""

    def shred_sensors(self, subject: str) -> None:
        """The descriptions and rollups of those about this subject that have no readings left,
        and the rollups in which it is a state."""


class Reach(NamedTuple):
    keys: list[str]  # the person's
    own: list[Row]  # under the person's keys, or derived from such
    naming: list[Row]  # the other grains that name the person, or are derived from such
    readings: int  # boards' readings that do
    locked: int  # personal grains that could not be read, since their keys are missing

    def rows(self, everywhere: bool) -> list[Row]:
        return self.own + self.naming if everywhere else self.own

    def shortfalls(self, widening: str) -> Iterator[str]:
        """An erasure must not pass for complete where it is not."""
        if count := sum(not row.state.is_source for row in self.naming) + self.readings:
            yield f"{count:,} other grains name this person, and stay: {widening} erases them too"
        if self.locked:
            yield f"{self.locked:,} personal grains could not be looked at: their keys are missing"


class Erased(NamedTuple):
    grains: int
    content: set[str]  # the digests that they named. What another grain names too, stays.
    left: Reach


def names(fields: Mapping[str, Any], person: str) -> bool:
    """As its subject or object, or as the start of its session or run: alice/3, but not alice3."""
    ids = (text for text in map(fields.get, ("session_id", "run_id")) if isinstance(text, str))
    return person in (fields.get("subject"), fields.get("object")) or any(
        text.startswith(person) and not text[len(person) :][:1].isalnum() for text in ids
    )


class Erasure:
    def __init__(
        self, guard: Guard, vault: Vault, shredder: Shredder, segments: Segments, readings: Readings
    ) -> None:
        self._segments = segments
        self._readings = readings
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

    def erase(self, user_id: str, *, everywhere: bool = False) -> Erased:
        """All of a person's grains and what was derived from them, or nothing.

        With `everywhere`, also whatever else names the person.
        """
        if everywhere and not user_id:
            raise ArgumentError("an empty name would match too much")
        if everywhere:
            self._make_rows_of_readings(user_id)
        reach = self.reach(user_id)
        rows = reach.rows(everywhere)
        for row in rows:
            if reason := self._guard.kept_by_law(row, now_ms()):
                raise denied(row.grain.address, reason)
        self._doomed_keys.update(reach.keys)
        for row in rows:
            self.remove(row.id, "erase")
        # A device may not send personal data, so any that it did lies in the quarantine.
        self._shredder.shred_quarantined(
            canonical.pack(compact({"user_id": user_id}, fields_of("fact")))[1:]
        )
        if everywhere:
            self._shredder.shred_quarantined(canonical.pack({"": user_id})[2:])
            self._shredder.shred_sensors(user_id)
        content = {digest for row in rows for digest in digests_in(row.grain.fields)}
        shown = sum(not row.state.is_source for row in rows)
        return Erased(shown, content, reach._replace(own=[], naming=[]) if everywhere else reach)

    def reach(self, person: str) -> Reach:
        """The one selector for an erasure and for its report (OMS §28.4.4)."""
        keys = self._vault.keys_of(user_id=person)
        own = self._with_descendants(self._under(keys))
        naming = [row for row in self._grains.naming(person) if names(row.grain.fields, person)]
        known = {row.id for row in own}
        others = [row for row in self._with_descendants(naming) if row.id not in known]
        readings = self._readings.count(Filter(subject=person))
        readings += self._readings.count(Filter(object=person))
        readings -= self._readings.count(Filter(subject=person, object=person))
        return Reach(keys, own, others, readings, sum(self._grains.locked().values()))

    def _make_rows_of_readings(self, person: str) -> None:
        """As rows, they leave by the same way as any grain, which the hub follows."""
        for wanted in (Filter(subject=person), Filter(object=person)):
            if not self._readings.count(wanted):
                continue
            for pair in self._segments.extract_all(wanted):
                for is_source, grain in zip((True, False), map(read_trusted, pair), strict=True):
                    if not self._grains.find(grain.address):
                        row = self._grains.insert(grain, None, grain.time_ms)
                        if is_source:
                            self._grains.change(row, "state", is_source=True)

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
