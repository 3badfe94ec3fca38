"""The audit chain: each entry hashes the one before, and each transaction signs its last."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any, NamedTuple

from ..oms.did import public_keys, verifies
from .database import Database
from .keys import Keys
from .wall_clock import now_ms

_HEAD = "audit_head"
SIGNED = b"grainwire audit "


class Entry(NamedTuple):
    seq: int
    time_ms: int
    kind: str
    subject: str  # "grain 7", "segment 3", "device 0a1b...", or a setting's name
    detail: str


def link_hash(previous: bytes, entry: Entry) -> bytes:
    return hashlib.sha256(previous + json.dumps(entry, default=repr).encode()).digest()


class Audit:
    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._keys = keys

    def append(self, kind: str, subject: str, detail: Any = "") -> None:
        """Inside the transaction that makes the change. It must hold nothing personal."""
        self.append_many(
            kind, [(subject, detail if isinstance(detail, str) else json.dumps(detail))]
        )

    def append_many(self, kind: str, changes: Iterable[tuple[str, str]]) -> None:
        """An entry for each subject and detail."""
        (seq, digest), time_ms, rows = self._last(), now_ms(), []
        for number, (subject, detail) in enumerate(changes, seq + 1):
            # What `link_hash` hashes, written out because that is several times as quick.
            text = f"[{number}, {time_ms}, {_quoted(kind)}, {_quoted(subject)}, {_quoted(detail)}]"
            digest = hashlib.sha256(digest + text.encode()).digest()
            rows.append((number, time_ms, kind, subject, detail, digest))
        self._database.run_many("INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, NULL)", rows)
        self._database.before_commit = self._sign

    def entries(self, after: int = 0) -> Iterator[Entry]:
        sql = "SELECT seq, time_ms, kind, subject, detail FROM audit WHERE seq > ? ORDER BY seq"
        return (Entry(*row) for row in self._database.each(sql, (after,)))

    def latest(self, subject: str, *kinds: str) -> str | None:
        """The detail of the newest entry of these kinds."""
        marks = ", ".join("?" * len(kinds))
        sql = f"SELECT detail FROM audit WHERE subject = ? AND kind IN ({marks}) ORDER BY seq DESC"
        detail: str | None = self._database.one(sql + " LIMIT 1", (subject, *kinds))
        return detail

    def proof(self, subject: str, kind: str) -> tuple[Entry | None, bytes | None, bool]:
        """The newest such entry, the signature that covers it, and whether the links hold."""
        sql = "SELECT max(seq) FROM audit WHERE subject = ? AND kind = ?"
        seq = self._database.one(sql, (subject, kind))
        if seq is None:
            return None, None, False
        previous = self._database.one("SELECT hash FROM audit WHERE seq = ?", (seq - 1,)) or b""
        found, holds = None, True
        sql = "SELECT * FROM audit WHERE seq >= ? ORDER BY seq"
        for *fields, digest, signature in self._database.each(sql, (seq,)):
            found = found or Entry(*fields)
            holds &= link_hash(previous, Entry(*fields)) == digest
            previous = digest
            if signature is not None:
                key = public_keys(self._keys.gateway_did, {})[0]
                return found, signature, holds and verifies(key, signature, SIGNED + digest)
        return found, None, False

    def faults(self, did: str | None) -> Iterator[str]:
        """`did` is the one that must have signed: by default, this store's own."""
        key = None
        seq, previous, signature = 0, b"", b"nothing to sign"
        for *fields, digest, signature in self._database.each("SELECT * FROM audit ORDER BY seq"):
            entry = Entry(*fields)
            key = key or public_keys(did or self._keys.gateway_did, {})[0]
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
        if signature is None or seq != (self._database.setting(_HEAD) or 0):
            yield f"the audit chain ends at entry {seq}, which is not its signed head"

    def _last(self) -> tuple[int, bytes]:
        rows = self._database.all("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1")
        return rows[0] if rows else (0, b"")

    def _sign(self) -> None:
        seq, digest = self._last()
        signature = self._keys.gateway.signature(SIGNED + digest)
        self._database.run("UPDATE audit SET signature = ? WHERE seq = ?", (signature, seq))
        self._database.set(_HEAD, seq)
