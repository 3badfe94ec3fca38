"""A note beside the keys of how far the audit chain has come.

A database that was emptied, or that lost its log, is in order by itself. Only this tells.
"""

from contextlib import suppress
from typing import NamedTuple

from ...oms.errors import GrainwireError
from ..files import read_versioned, write_versioned
from ..keys import Keys
from .connection import LocalDatabase

NAME = "chain.json"


class Head(NamedTuple):
    seq: int
    time_ms: int
    hash: str
    signer: str


def read(keys: Keys) -> Head | None:
    """One that is damaged witnesses nothing."""
    with suppress(GrainwireError, OSError, TypeError):
        return Head(**read_versioned(keys.folder / NAME, "head"))
    return None


def fault(database: LocalDatabase, head: Head | None) -> str | None:
    """`head` must have been read before the database's snapshot began."""
    if head is None:
        return None
    if database.one("SELECT lower(hex(hash)) FROM audit WHERE seq = ?", (head.seq,)) == head.hash:
        return None
    on_purpose = "SELECT 1 FROM audit WHERE subject = '' AND kind IN ('restore', 'repair')"
    if database.one(f"{on_purpose} AND time_ms >= ?", (head.time_ms,)):
        return None
    return f"the database has been emptied or has gone back: it once had audit entry {head.seq}"


def note(database: LocalDatabase, keys: Keys, *, afresh: bool = False) -> None:
    """After a commit. It never writes over the sign of a loss, and a full disk only delays it."""
    with suppress(GrainwireError, OSError):
        before = read(keys)
        sql = "SELECT seq, time_ms, lower(hex(hash)) FROM audit ORDER BY seq DESC LIMIT 1"
        for seq, time_ms, digest in database.all(sql):
            head = Head(seq, time_ms, digest, keys.gateway_did)
            if head != before and (afresh or not fault(database, before)):
                write_versioned(keys.folder / NAME, {"head": head._asdict()})
