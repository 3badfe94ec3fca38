"""A gateway's audit chain, in its database."""

import hashlib
from collections.abc import Iterable, Iterator
from json.encoder import encode_basestring_ascii as _quoted

from ...oms.did import public_keys, verifies
from ...times import now_ms
from ..audit import SIGNED, Audit, AuditEntry, Seal, link_hash
from ..damage import REPAIR
from ..database import DamagedError
from ..keys import Keys
from .bulk import insert_rows
from .connection import LocalDatabase

HEAD = "audit_head"  # the setting with the number of the last signed entry


class LocalAudit(Audit):
    def __init__(self, database: LocalDatabase, keys: Keys) -> None:
        self._database = database
        self._keys = keys
        self.has_grown = False  # through this connection

    def append(self, kind: str, subject: str, detail: str = "") -> None:
        self.append_many(kind, [(subject, detail)])

    def append_many(
        self, kind: str, changes: Iterable[tuple[str, str]], time_ms: int | None = None
    ) -> None:
        """An entry for each subject and detail."""
        (seq, digest), time_ms, rows = self._last(), time_ms or now_ms(), []
        for number, (subject, detail) in enumerate(changes, seq + 1):
            # What `link_hash` hashes, written out because that is several times as quick.
            text = f"[{number}, {time_ms}, {_quoted(kind)}, {_quoted(subject)}, {_quoted(detail)}]"
            digest = hashlib.sha256(digest + text.encode()).digest()
            rows.append((number, time_ms, kind, subject, detail, digest))
        insert_rows(self._database, "audit", (*AuditEntry._fields, "hash"), rows)
        self._database.before_commit = self._sign

    def entries(self, after: int = 0) -> Iterator[AuditEntry]:
        sql = "SELECT seq, time_ms, kind, subject, detail FROM audit WHERE seq > ? ORDER BY seq"
        return (AuditEntry(*row) for row in self._database.each(sql, (after,)))

    def latest(self, subject: str, *kinds: str) -> str | None:
        """The detail of the newest entry of these kinds."""
        marks = ", ".join("?" * len(kinds))
        sql = f"SELECT detail FROM audit WHERE subject = ? AND kind IN ({marks}) ORDER BY seq DESC"
        detail: str | None = self._database.one(sql + " LIMIT 1", (subject, *kinds))
        return detail

    def seal(self, subject: str, kind: str, covers: int, digest: str) -> Seal:
        """The newest such entry, checked afresh against the digest of what is stored now."""
        signer = self._keys.gateway_did
        sql = "SELECT max(seq) FROM audit WHERE subject = ? AND kind = ?"
        if (seq := self._database.one(sql, (subject, kind))) is None:
            return Seal(subject, covers, digest, 0, 0, signer, None, False)
        entry = next(self.entries(seq - 1))
        previous = self._database.one("SELECT hash FROM audit WHERE seq = ?", (seq - 1,)) or b""
        holds = entry.detail == digest
        sql = "SELECT * FROM audit WHERE seq >= ? ORDER BY seq"
        for *fields, link, signature in self._database.each(sql, (seq,)):
            holds &= link_hash(previous, AuditEntry(*fields)) == link
            previous = link
            if signature is not None:
                holds &= verifies(public_keys(signer, {})[0], signature, SIGNED + link)
                return Seal(subject, covers, digest, seq, entry.time_ms, signer, signature, holds)
        return Seal(subject, covers, digest, seq, entry.time_ms, signer, None, False)

    def faults(self, did: str | None) -> Iterator[str]:
        """`did` is the one that must have signed: by default, this store's own."""
        key = None
        seq, previous, signature = 0, b"", b"nothing to sign"
        for *fields, digest, signature in self._database.each("SELECT * FROM audit ORDER BY seq"):
            entry = AuditEntry(*fields)
            key = key or public_keys(did or self._keys.gateway_as_found().did, {})[0]
            if entry.seq != seq + 1:
                yield f"audit entries {seq + 1} to {entry.seq - 1} are missing"
            elif link_hash(previous, entry) != digest:
                yield f"audit entry {entry.seq} ({entry.subject}) was changed or moved"
            elif signature is not None and not (
                isinstance(signature, bytes) and verifies(key, signature, SIGNED + digest)
            ):
                yield f"audit entry {entry.seq} is not signed by this gateway's key"
                return
            seq, previous = entry.seq, digest if isinstance(digest, bytes) else b""
        if signature is None or seq != (self._database.setting(HEAD) or 0):
            yield f"the audit chain ends at entry {seq}, which is not its signed head"

    def _last(self) -> tuple[int, bytes]:
        rows = self._database.all("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1")
        if rows and not isinstance(rows[0][1], bytes):
            raise DamagedError(f"the audit chain is damaged; {REPAIR}")
        return rows[0] if rows else (0, b"")

    def _sign(self) -> None:
        seq, digest = self._last()
        signature = self._keys.gateway.signature(SIGNED + digest)
        self._database.run("UPDATE audit SET signature = ? WHERE seq = ?", (signature, seq))
        self._database.set(HEAD, seq)
        self.has_grown = True


def is_signed_by(database: LocalDatabase, did: str | None) -> bool:
    """Given None: whether nothing is signed yet. A few are tried, since one may be damaged."""
    sql = "SELECT hash, signature FROM audit WHERE signature IS NOT NULL ORDER BY seq DESC LIMIT 3"
    try:
        last = database.all(sql)
    except DamagedError:
        return did is not None
    return not last or (did is not None and any(vouches(did, *signed) for signed in last))


def vouches(did: str, digest: object, signature: object) -> bool:
    if not (isinstance(digest, bytes) and isinstance(signature, bytes)):
        return False
    return verifies(public_keys(did, {})[0], signature, SIGNED + digest)
