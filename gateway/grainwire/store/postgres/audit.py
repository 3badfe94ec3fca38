"""The gateways' audit chains on the hub, and the hub's own for what is written straight to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...oms.did import public_keys, verifies
from ...oms.errors import GrainwireError
from ...times import now_ms
from ..audit import SIGNED, Audit, AuditEntry, Seal, link_hash
from ..grains import fingerprint
from ..readings.segment import seal_digest
from ..replication import CHANGES, ERASURES, Link
from .administration import Members
from .connection import HUB, HubDatabase
from .keys import HubKeys, statement
from .readings import HubSegments
from .segment_rows import signed_form
from .share import Share

if TYPE_CHECKING:
    from ...oms.did import PublicKey

_ENTRY = f"SELECT {', '.join(AuditEntry._fields)}, previous, hash, signature FROM audit"


class HubAudit(Audit):
    def __init__(self, database: HubDatabase, keys: HubKeys) -> None:
        self._database = database
        self._keys = keys
        self._share: Share | None = None
        self._links: list[Link] = []
        self._head = (0, b"")

    @property
    def share(self) -> Share:
        assert self._share, "only inside `writing`"
        return self._share

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction on the hub's own share. Its entries are signed as it ends."""
        if self._share:
            yield
            return
        if not self._database.is_owner:
            raise GrainwireError(
                f"only the hub's owner writes straight to it, and {self._database.path} is not it:"
                " a gateway writes to its own folder, and syncs"
            )
        share = Share(self._database, Members(self._database).all()[HUB], self._keys.gateway)
        try:
            with share.transaction():
                self._share, self._head = share, share.last_entry()
                yield
                share.append(self._links)
        finally:
            self._share, self._links = None, []

    def next_seq(self) -> int:
        return self._head[0] + 1

    def record(self, kind: str, subject: str, detail: str, origin: bytes | None = None) -> bytes:
        """Returns the entry's hash."""
        with self.writing():
            entry, previous = (
                AuditEntry(self.next_seq(), now_ms(), kind, subject, detail),
                self._head[1],
            )
            self._links.append(
                Link(entry, previous, digest := link_hash(previous, entry), None, origin)
            )
            self._head = (entry.seq, digest)
        return digest

    def append(self, kind: str, subject: str, detail: str = "") -> None:
        self.record(kind, subject, detail)

    def entries(self, after: int = 0) -> Iterator[AuditEntry]:
        """Of every chain, a gateway at a time. The subject starts with its name."""
        sql = (
            "SELECT seq, time_ms, kind, name || ': ' || subject, detail FROM audit"
            " JOIN gateways ON id = gateway WHERE seq > $1 ORDER BY gateway, number"
        )
        with self._database.snapshot():
            yield from (AuditEntry(*row) for row in self._database.each(sql, (after,)))


class HubSeals:
    """Where a grain stands in the chain of the gateway that sent it."""

    def __init__(self, database: HubDatabase, segments: HubSegments) -> None:
        self._database = database
        self._segments = segments

    def of(self, address: str) -> Seal | None:
        """Of a grain that several gateways hold, the first to have stored it."""
        database, digest = self._database, bytes.fromhex(address)
        sql = "SELECT gateway, origin, stored_ms, key_id, blob FROM grains WHERE address = $1"
        for gateway, origin, *held in database.all(f"{sql} ORDER BY stored_ms, id", (digest,)):
            return self._proved(gateway, origin, 1, fingerprint(*held))
        for stored, *_ in self._segments.holders(digest):
            place = (stored.boot >> 32, stored.id)
            for piece in self._segments.pieces("s.gateway = $1 AND s.id = $2", *place):
                if piece.seal is None:
                    return None
                # One that has lost readings to an erasure is signed anew, outside the chain.
                sql = "SELECT signature FROM segments WHERE gateway = $1 AND id = $2"
                word = database.one(sql, place), statement("segment", *signed_form(piece))
                size = len(piece.segment)
                return self._proved(
                    piece.gateway, piece.seal, size, seal_digest(piece.sealed), word
                )
        return None

    def _proved(
        self,
        gateway: int,
        entry_hash: bytes,
        covers: int,
        digest: str,
        word: tuple[bytes | None, bytes] = (None, b""),
    ) -> Seal:
        sql = "SELECT name, did FROM gateways WHERE id = $1"
        ((name, signer),) = self._database.all(sql, (gateway,))
        rows = self._database.all(
            f"{_ENTRY} WHERE gateway = $1 AND hash = $2", (gateway, entry_hash)
        )
        if not rows:
            return Seal(name, covers, digest, 0, 0, signer, None, False)
        entry, key = AuditEntry(*rows[0][:5]), public_keys(signer, {})[0]
        head, signature = self._signed_head(gateway, entry.seq, rows[0][5], entry_hash)
        agrees = entry.detail == digest or (word[0] is not None and verifies(key, word[0], word[1]))
        intact = agrees and signature is not None and verifies(key, signature, SIGNED + head)
        subject = f"{entry.subject} of {name}"
        return Seal(subject, covers, digest, entry.seq, entry.time_ms, signer, signature, intact)

    def _signed_head(
        self, gateway: int, seq: int, previous: bytes, start: bytes
    ) -> tuple[bytes, bytes | None]:
        """The first signed entry that the links lead to. Other branches are passed over."""
        head = previous
        for *fields, before, digest, signature in self._database.each(
            f"{_ENTRY} WHERE gateway = $1 AND seq >= $2 ORDER BY seq", (gateway, seq)
        ):
            if before != head or (head == previous and digest != start):
                continue
            if (head := link_hash(before, AuditEntry(*fields))) != digest:
                break
            if signature is not None:
                return head, signature
        return head, None


def chain_faults(database: HubDatabase, gateway: int, key: "PublicKey") -> Iterator[str]:
    """A chain forks where its gateway was restored or copied."""
    sql = f"SELECT number, {', '.join(AuditEntry._fields)}, previous, hash, signature FROM audit"
    earlier = "SELECT 1 FROM audit WHERE gateway = $1 AND seq = $2 AND hash = $3 AND number < $4"
    count, seq, head, signed = 0, 0, b"", True
    for number, *fields, previous, digest, signature in database.each(
        f"{sql} WHERE gateway = $1 ORDER BY number", (gateway,)
    ):
        entry = AuditEntry(*fields)
        if (entry.seq, previous) != (seq + 1, head):
            if not signed:
                yield f"audit entry {seq} ends a branch, and is not signed"
            is_first = (entry.seq, previous) == (1, b"")
            if not (is_first or database.one(earlier, (gateway, entry.seq - 1, previous, number))):
                yield f"the audit entry before {entry.seq} is missing"
        if link_hash(previous, entry) != digest:
            yield f"audit entry {entry.seq} ({entry.subject}) was changed or moved"
        elif signature is not None and not verifies(key, signature, SIGNED + digest):
            yield f"audit entry {entry.seq} is not signed by this gateway's key"
            return
        count, seq, head, signed = count + 1, entry.seq, digest, signature is not None
    sent = database.one("SELECT entries FROM progress WHERE gateway = $1", (gateway,))
    if not signed or count != sent:
        yield f"the audit chain ends at entry {seq}, which is not its signed head"
    for (seq,) in database.each(
        "SELECT seq FROM audit a WHERE gateway = $1 AND kind = ANY ($2)"
        " AND subject ~ '^grain [0-9]+$' AND NOT EXISTS (SELECT FROM audit WHERE gateway = $1"
        " AND hash = a.origin AND kind = 'put' AND subject = a.subject)",
        (gateway, [*CHANGES, *ERASURES]),
    ):
        yield f"audit entry {seq} is filed under another grain"
