"""The audit chain, put together again from all that has entries. It then says what is wanted.

It stays as it was up to the first entry that nothing supplies. The later entries that a signature
still vouches for are appended anew, so a hub sees a fork there, as after a restore.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from ...audit import LOSS, REMOVALS, AuditEntry, link_hash
from ...remains import KeptEntry, Remains
from ..audit import vouches
from ..connection import LocalDatabase
from ..folder import DataFolder

_STAGING = """
CREATE TABLE found (seq, time_ms, kind, subject, detail, hash, signature, source);
CREATE TABLE wanted (
    what TEXT, id INTEGER, digest TEXT, hash BLOB,
    fate TEXT,  -- null while it is sought, then 'kept'; or the kind of entry that removed it
    PRIMARY KEY (what, id)
) WITHOUT ROWID;
CREATE INDEX wanted_by_digest ON wanted (digest)
"""
_SOUGHT = f"(fate IS NULL OR fate = '{LOSS}')"  # what one repair gave up, another may find
OWN_SOURCES = 2  # the damaged file's trees, and its stray pages


class Chain:
    def __init__(self, folder: DataFolder, staging: LocalDatabase) -> None:
        self.lost = 0  # entries; at least so many
        self._signed = self._ours = 0  # entries that link and have a signature; by today's key
        self._folder = folder
        self._staging = staging
        self._is_as_it_was = True
        staging.run_script(_STAGING)

    def rebuild(self, sources: Sequence[Remains], signers: Sequence[str], head: int) -> None:
        """`signers` are the gateway's key, and then any that it once had. `head` is an entry that
        the chain is known to have reached."""
        insert = "INSERT INTO found VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        for number, source in enumerate(sources):
            self._staging.run_many(insert, ((*k.entry, *k[1:], number) for k in source.entries()))
        for run, signer in self._vouched(signers):
            self._ours += signer == signers[0]
            self._is_as_it_was &= signer == signers[0]
            if self._is_as_it_was:
                rows = [(*kept.entry, *kept[1:]) for kept in run]
                self._folder.database.run_many(
                    "INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?)", rows
                )
            else:
                for entry, *_ in run:
                    self._folder.audit.append_many(entry.kind, [entry[3:]], entry.time_ms)
            for kept in run:
                self._note(kept)
        self._break(max(0, head - (self._staging.one("SELECT max(seq) FROM found") or 0)))

    @property
    def is_anothers(self) -> bool:
        return bool(self._signed and not self._ours)

    def sought(self, what: str) -> list[bytes]:
        """The hashes of the entries whose segment or grain has not been found yet."""
        sql = f"SELECT hash FROM wanted WHERE what = ? AND {_SOUGHT}"
        return [digest for (digest,) in self._staging.all(sql, (what,))]

    def id_for(self, what: str, digest: str, likely: int | None = None) -> int | None:
        """Of one that is sought."""
        sql = f"SELECT id FROM wanted WHERE digest = ? AND +what = ? AND {_SOUGHT}"
        found: int | None = self._staging.one(
            f"{sql} ORDER BY id IS ? DESC", (digest, what, likely)
        )
        return found

    def is_settled(self, digest: str) -> bool:
        """Whether it has been found already, or was removed on purpose."""
        sql = f"SELECT 1 FROM wanted WHERE digest = ? AND NOT {_SOUGHT}"
        return bool(self._staging.one(sql, (digest,)))

    def fate(self, what: str, row_id: int) -> str | None:
        """'sought', 'kept', the kind of its removal, or None if the chain does not know it."""
        sql = f"SELECT iif({_SOUGHT}, 'sought', fate) FROM wanted WHERE what = ? AND id = ?"
        found: str | None = self._staging.one(sql, (what, row_id))
        return found

    def keep(self, what: str, row_id: int) -> None:
        sql = "INSERT INTO wanted (what, id, fate) VALUES (?, ?, 'kept')"
        self._staging.run(
            f"{sql} ON CONFLICT (what, id) DO UPDATE SET fate = 'kept'", (what, row_id)
        )

    def has_removed(self, what: str) -> bool:
        sql = "SELECT 1 FROM wanted WHERE what = ? AND fate = 'expire' LIMIT 1"
        return bool(self._staging.one(sql, (what,)))

    def reserve_ids(self, what: str, table: str) -> None:
        """No new row may get an id that the chain has used."""
        database = self._folder.database
        last = self._staging.one("SELECT max(id) FROM wanted WHERE what = ?", (what,)) or 0
        last = max(last, database.last_id(table))
        database.run("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        database.run("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, last))

    def give_up(self, what: str) -> int:
        """Record the loss of all that is still sought. Returns how many that is."""
        rows = self._staging.all("SELECT id FROM wanted WHERE what = ? AND fate IS NULL", (what,))
        if rows:
            self._folder.audit.append_many(LOSS, [(f"{what} {row_id}", "") for (row_id,) in rows])
        return len(rows)

    def _vouched(self, signers: Sequence[str]) -> Iterator[tuple[list[KeptEntry], str]]:
        """Each run of entries that links up to a good signature, with its signer."""
        run: list[KeptEntry] = []
        previous = b""
        found = self._staging.each("SELECT * FROM found ORDER BY seq, source, rowid")
        for _, group in groupby(found, itemgetter(0)):
            copies: list[Any] = list(group)
            linked = [c for c in copies if link_hash(previous, AuditEntry(*c[:5])) == c[5]]
            if not linked:
                if copies[0][7] < OWN_SOURCES:  # the entries after it may still link to it
                    self._break(len(run) + 1)
                    run, previous = [], copies[0][5]
                continue
            previous = linked[0][5]
            self._signed += linked[0][6] is not None
            signed = (
                (signer, copy[6])
                for copy in linked
                for signer in signers
                if copy[6] and vouches(signer, previous, copy[6])
            )
            signer, signature = next(signed, (None, None))
            run.append(KeptEntry(AuditEntry(*linked[0][:5]), previous, signature))
            if signer:
                yield run, signer
                run = []
        self._break(len(run))

    def _break(self, lost: int) -> None:
        self.lost += lost
        self._is_as_it_was &= not lost

    def _note(self, kept: KeptEntry) -> None:
        _, _, kind, subject, detail = kept.entry
        what, _, number = subject.partition(" ")
        if what not in ("segment", "grain"):
            return
        if kind in ("seal", "put"):
            sql = "REPLACE INTO wanted VALUES (?, ?, ?, ?, NULL)"
            self._staging.run(sql, (what, int(number), detail, kept.hash))
        elif kind in REMOVALS:
            sql = "INSERT INTO wanted (what, id, fate) VALUES (?1, ?2, ?3)"
            sql += " ON CONFLICT (what, id) DO UPDATE SET fate = ?3"
            self._staging.run(sql, (what, int(number), kind))
