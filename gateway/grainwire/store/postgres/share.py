"""One gateway's share of the hub: its counters, its partitions in time, and its chain.

A share may lie on a data server, so its rows are changed only by plain statements on one table,
which postgres_fdw sends on whole.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields
from datetime import date, timedelta

from ...oms.did import SigningKey
from ...times import DAY_MS, now_ms
from ..audit import SIGNED, AuditEntry
from ..replication import Erased, Link
from .administration import Member
from .connection import HubDatabase
from .keys import statement

_ABSENCE = "gateway change holder entry kind subject address time_ms device signature"


@dataclass
class Progress:
    entries: int
    segments: int  # the newest id
    changes: int  # counts every put, change of state and removal: others follow it by cursor
    forks: int
    journal_id: int
    journal_digest: bytes
    synced_ms: int | None


PROGRESS = [field.name for field in fields(Progress)]


class Share:
    def __init__(self, database: HubDatabase, member: Member, key: SigningKey) -> None:
        self.database = database
        self.member = member
        self.key = key
        self.id, self.schema = member.id, member.schema
        self.progress = self.stored_progress()

    def stored_progress(self) -> Progress:
        sql = f"SELECT {', '.join(PROGRESS)} FROM {self.schema}.progress"
        return Progress(*self.database.all(sql)[0])

    @contextmanager
    def transaction(self, others: Iterable[int] = ()) -> Iterator[None]:
        """No other pass of this gateway, nor of the `others`, writes meanwhile."""
        with self.database.transaction():
            for number in sorted({self.id, *others}):
                self.database.lock(number)
            self.progress = self.stored_progress()
            yield
            self.progress.synced_ms = now_ms()
            values = ", ".join(f"{name} = ${place}" for place, name in enumerate(PROGRESS, 1))
            self.database.run(f"UPDATE {self.schema}.progress SET {values}", astuple(self.progress))

    def next_change(self) -> int:
        self.progress.changes += 1
        return self.progress.changes

    def vouch(self, what: str, *values: object) -> bytes:
        return self.key.signature(statement(what, *values))

    def make_periods(self, parent: str, times_ms: Iterable[int]) -> None:
        """A month for segments, and a year for grains."""
        days = {date(1970, 1, 1) + timedelta(days) for days in {ms // DAY_MS for ms in times_ms}}
        starts = {date(day.year, day.month if parent == "segments" else 1, 1) for day in days}
        if starts:
            sql = f"SELECT start FROM {self.schema}.periods WHERE parent = $1"
            starts -= {start for (start,) in self.database.all(sql, (parent,))}
        for start in sorted(starts):
            sql = f"INSERT INTO {self.schema}.periods VALUES ($1, $2, $3)"
            self.database.run(sql, (self.id, parent, start))

    def has_entry(self, seq: int, digest: bytes) -> bool:
        sql = f"SELECT 1 FROM {self.schema}.audit WHERE seq = $1 AND hash = $2"
        return bool(self.database.one(sql, (seq, digest)))

    def has_sibling(self, link: Link) -> bool:
        """Whether the chain goes on in another way from the entry before this one."""
        sql = f"SELECT 1 FROM {self.schema}.audit WHERE seq = $1 AND previous = $2"
        return bool(self.database.one(sql, (link.entry.seq, link.previous)))

    def last_entry(self) -> tuple[int, bytes]:
        """Of the longest branch."""
        sql = f"SELECT seq, hash FROM {self.schema}.audit ORDER BY seq DESC LIMIT 1"
        return next(iter(self.database.all(sql)), (0, b""))

    def append(self, links: Sequence[Link]) -> None:
        """What the hub holds of a chain always ends in a signature."""
        if not links:
            return
        last, first_number = links[-1], self.progress.entries + 1
        signed = last._replace(signature=last.signature or self.key.signature(SIGNED + last.hash))
        self.database.copy(
            f"{self.schema}.audit",
            ("gateway", "number", *AuditEntry._fields, *Link._fields[1:]),
            (
                (self.id, number, *link.entry, *link[1:])
                for number, link in enumerate([*links[:-1], signed], first_number)
            ),
        )
        self.progress.entries += len(links)

    def excuse(self, entries: Iterable[bytes]) -> None:
        """These entries' data left the gateway before it was sent, or is here already."""
        self.record_erased(self.id, [Erased(entry, "", "absent", None) for entry in entries])

    def record_erased(self, holder: int, erased: Iterable[Erased]) -> None:
        self.database.copy(
            f"{self.schema}.absences",
            _ABSENCE.split(),
            (
                (
                    *(self.id, self.next_change(), holder, one.origin, one.kind, one.subject),
                    *(one.trace or (None, None, None)),
                    self.vouch("absent", one.origin, one.kind),
                )
                for one in erased
            ),
        )
