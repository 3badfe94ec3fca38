"""Checking one gateway's chain on the hub. It forks where the gateway was restored or copied."""

from collections.abc import Iterator

from ...oms.did import PublicKey, verifies
from ..audit import SIGNED, Entry, link_hash
from ..replica.batch import CHANGES, ERASURES
from .connection import HubDatabase


def chain_faults(database: HubDatabase, gateway: int, key: PublicKey) -> Iterator[str]:
    sql = f"SELECT number, {', '.join(Entry._fields)}, previous, hash, signature FROM audit"
    earlier = "SELECT 1 FROM audit WHERE gateway = $1 AND seq = $2 AND hash = $3 AND number < $4"
    count, seq, head, signed = 0, 0, b"", True
    for number, *fields, previous, digest, signature in database.each(
        f"{sql} WHERE gateway = $1 ORDER BY number", (gateway,)
    ):
        entry = Entry(*fields)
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
