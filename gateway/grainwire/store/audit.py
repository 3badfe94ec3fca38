"""The audit chain: each entry hashes the one before, and each transaction signs its last."""

import hashlib
import json
from collections.abc import Iterator
from typing import NamedTuple, Protocol

SIGNED = b"grainwire audit "
LOSS = "lose"  # the kind of entry for what damage took. A hub keeps its copy of that.
WITHDRAWAL = "withdraw"  # for what the operator took back. A hub drops this gateway's copy alone.
REMOVALS = ("delete", "erase", "expire", LOSS, WITHDRAWAL)


class AuditEntry(NamedTuple):
    seq: int
    time_ms: int
    kind: str
    subject: str  # "grain 7", "segment 3", "device 0a1b...", or a setting's name
    detail: str


def link_hash(previous: bytes, entry: AuditEntry) -> bytes:
    return hashlib.sha256(previous + json.dumps(entry, default=repr).encode()).digest()


class Seal(NamedTuple):
    """Where a grain stands in the chain."""

    subject: str  # "segment 3" or "grain 7"
    covers: int  # how many readings, or 1 for a whole grain
    digest: str
    entry: int
    time_ms: int
    signer: str
    signature: bytes | None
    intact: bool  # the digest is that of what is stored now, and the chain leads to the signature


class Audit(Protocol):
    def append(self, kind: str, subject: str, detail: str = "") -> None:
        """Inside the transaction that makes the change. It must hold nothing personal."""

    def entries(self, after: int = 0) -> Iterator[AuditEntry]: ...
