"""What the rest of the fleet has done that concerns one gateway, and where gateways disagree."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ...times import format_time
from ..audit import WITHDRAWAL
from ..guard import Guard
from ..replication import ERASURES, Conflict
from .administration import Member, Members
from .connection import HUB, HubDatabase
from .grain_rows import indexable
from .grains import HubGrains


class Change(NamedTuple):
    address: str
    addressed: bool  # else the gateway holds a copy of its own


class Absence(NamedTuple):
    holder: int
    kind: str
    origin: bytes
    subject: str
    address: bytes | None


class News:
    def __init__(self, database: HubDatabase, grains: HubGrains, guard: Guard) -> None:
        self._database = database
        self._members = Members(database)
        self._grains = grains
        self._guard = guard

    def counters(self) -> dict[int, int]:
        """How many changes each share has had."""
        return dict(self._database.all("SELECT gateway, changes FROM progress"))

    def standings(self) -> list[dict[str, Any]]:
        sql = (
            "SELECT name, synced_ms, entries, forks, server, role, did FROM gateways"
            " JOIN progress ON gateway = id WHERE id <> $1 ORDER BY id"
        )
        names = ("name", "synced", "entries", "forks", "server", "role", "did")
        return [
            dict(zip(names, (name, synced_ms and format_time(synced_ms), *rest), strict=True))
            for name, synced_ms, *rest in self._database.all(sql, (HUB,))
        ]

    def changes(
        self, me: Member, names: Sequence[str], sender: int, after: int, until: int
    ) -> list[Change]:
        """Its own changes count where another copy has a state: it may just have got the grain."""
        own = sender == me.id
        rows = self._database.all(
            "SELECT address, addressee = ANY ($4) FROM grains WHERE gateway = $1 AND change > $2"
            " AND change <= $3 AND ($5 OR addressee = ANY ($4) OR state IS NOT NULL)"
            " ORDER BY change",
            (sender, after, until, [] if own else [*map(indexable, names)], own),
        )
        disputed = "SELECT address FROM grains WHERE address = ANY ($1) GROUP BY address"
        disputed += " HAVING count(*) > 1 AND count(state) > 0"
        shared = self._among(disputed if own else _held(me), [row[0] for row in rows if not row[1]])
        return [
            Change(a.hex(), bool(addressed)) for a, addressed in rows if addressed or a in shared
        ]

    def absences(self, me: Member, sender: int, after: int, until: int) -> list[Absence]:
        """Of this gateway's rows, by the hub or by itself; and of others' rows that it has too."""
        rows = self._database.all(
            "SELECT holder, kind, entry, subject, address FROM absences WHERE gateway = $1"
            " AND change > $2 AND change <= $3 AND kind = ANY ($4) ORDER BY change",
            (sender, after, until, list(ERASURES)),
        )
        found = [Absence(*row) for row in rows]
        held = self._among(_held(me), [one.address for one in found if one.address])
        return [
            one
            for one in found
            if (one.holder == me.id and sender in (HUB, me.id))
            or (one.holder == sender and one.address in held)
        ]

    def has_withdrawn(self, sender: int, after: int, until: int) -> bool:
        sql = "SELECT 1 FROM absences WHERE gateway = $1 AND change > $2 AND change <= $3"
        sql += " AND kind = $4 LIMIT 1"
        return bool(self._database.one(sql, (sender, after, until, WITHDRAWAL)))

    def erased_by(self, me: Member, addresses: Collection[str]) -> set[str]:
        sql = f"SELECT address FROM {me.schema}.absences WHERE address = ANY ($1)"
        rows = self._database.all(sql, ([*map(bytes.fromhex, addresses)],))
        return {address.hex() for (address,) in rows}

    def conflicts(self, among: Collection[str] | None = None) -> list[Conflict]:
        """A conflict lasts while two of the rivals, or what followed them, are in force."""
        rows = self._database.all(
            "SELECT address FROM grains WHERE successor IS NOT NULL"
            " AND ($1::bytea[] IS NULL OR address = ANY ($1)) GROUP BY address"
            " HAVING count(DISTINCT successor) > 1 ORDER BY min(id)",
            (None if among is None else [*map(bytes.fromhex, among)],),
        )
        names = {member.id: member.name for member in self._members.all()} if rows else {}
        found = []
        for address in (address.hex() for (address,) in rows):
            rivals = defaultdict(list)
            for gateway, row in self._grains.credible(address):
                if row.state.superseded_by:
                    rivals[row.state.superseded_by].append(names[gateway])
            if len({self._in_force_after(rival) for rival in rivals} - {None}) > 1:
                found.append(Conflict(address, dict(rivals)))
        return found

    def _among(self, sql: str, addresses: list[bytes]) -> set[bytes]:
        """Not a join: the planner has no statistics on a new partition, nor on a foreign one."""
        return {one for (one,) in self._database.all(sql, (addresses,))} if addresses else set()

    def _in_force_after(self, address: str) -> str | None:
        row = self._grains.find(address)
        last = row and self._guard.lineage(row)[-1]
        return last.grain.address if last and not last.state.system_valid_to else None


def _held(me: Member) -> str:
    return f"SELECT address FROM {me.schema}.grains WHERE address = ANY ($1)"
