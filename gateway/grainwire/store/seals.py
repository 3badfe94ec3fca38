"""Where a grain stands in the audit chain, checked afresh."""

from typing import TYPE_CHECKING, NamedTuple

from .grains import fingerprint
from .readings import SEALED, seal_digest

if TYPE_CHECKING:
    from .folder import DataFolder


class Seal(NamedTuple):
    subject: str  # "segment 3" or "grain 7"
    covers: int  # how many readings, or 1 for a whole grain
    digest: str
    entry: int
    time_ms: int
    signer: str
    signature: bytes | None
    intact: bool  # the digest is that of what is stored now, and the chain leads to the signature


class Seals:
    def __init__(self, folder: "DataFolder") -> None:
        self._folder = folder

    def upgraded(self, address: str) -> bytes | None:
        """The upgraded grain of the reading that either of its two addresses names."""
        for stored, index in self._folder.lookup.places(bytes.fromhex(address)):
            if stored.stamp:
                return stored.segment.cut(index, index + 1).upgraded(stored.shape, stored.stamp)[0]
        return None

    def of(self, address: str) -> Seal | None:
        """None for a reading that is committed but not yet sealed."""
        folder, digest = self._folder, bytes.fromhex(address)
        database = folder.database
        sql = "SELECT id, stored_ms, key_id, blob FROM grains WHERE address = ?"
        for row_id, *held in database.all(sql, (digest,)):
            return self._checked(f"grain {row_id}", "put", 1, fingerprint(*held))
        # The journal's rows have ids of their own, so a segment is known by its prefixes too.
        sql = f"SELECT {SEALED} WHERE s.id = ? AND prefixes = ?"
        for stored, _ in folder.lookup.places(digest):
            for sealed in database.all(sql, (stored.id, stored.segment.prefixes)):
                size = len(stored.segment)
                return self._checked(f"segment {stored.id}", "seal", size, seal_digest(sealed))
        return None

    def _checked(self, subject: str, kind: str, covers: int, digest: str) -> Seal:
        signer = self._folder.keys.gateway_did
        entry, signature, holds = self._folder.audit.proof(subject, kind)
        if entry is None:
            return Seal(subject, covers, digest, 0, 0, signer, None, False)
        intact = holds and entry.detail == digest
        return Seal(subject, covers, digest, entry.seq, entry.time_ms, signer, signature, intact)
