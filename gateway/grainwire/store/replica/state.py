"""What a gateway remembers of its hub: how far it has sent, and what came down or was refused."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from ..folder import DataFolder
from ..opening import as_hub

_SETTING = "hub"
_REFUSALS_KEPT = 1000


@dataclass
class Standing:
    hub: str = ""  # its id; empty until it first answers
    sent: int = 0  # the last entry of the audit chain that the hub has
    names: list[str] = field(default_factory=list)  # those that grains were fetched for
    robots: list[str] = field(default_factory=list)  # those among them that the operator gave
    seen: dict[str, int] = field(default_factory=dict)  # of each gateway's changes


class Conflict(NamedTuple):
    address: str
    rivals: dict[str, list[str]]  # for each successor, the gateways that hold it to be that

    def __str__(self) -> str:
        rivals = (f"{new} on {', '.join(names)}" for new, names in self.rivals.items())
        return f"conflict: {self.address} is superseded by {' and by '.join(rivals)}"

    def as_fields(self) -> dict[str, Any]:
        rivals = [{"address": new, "gateways": names} for new, names in self.rivals.items()]
        return {"content_address": self.address, "successors": rivals}


class Refusal(NamedTuple):
    address: str
    sender: str
    reason: str


def conflicts(folder: DataFolder) -> list[Conflict]:
    """A hub's, or those that concerned a gateway at its last pass."""
    hub = as_hub(folder)
    return hub.news.conflicts() if hub else Replica(folder).conflicts()


class Replica:
    def __init__(self, folder: DataFolder) -> None:
        self._database = folder.database

    def standing(self) -> Standing | None:
        text = self._database.setting(_SETTING)
        return Standing(**json.loads(text)) if text else None

    def save(self, standing: Standing) -> None:
        """An idle pass writes nothing."""
        if standing == self.standing():
            return
        with self._database.transaction():
            self._database.set(_SETTING, json.dumps(asdict(standing)))
            # A deleted reading is remembered, for a hub that is restored and still has it.
            self._database.run(
                "DELETE FROM replica_removed WHERE after_seq < ? AND (device IS NULL OR EXISTS"
                " (SELECT 1 FROM audit WHERE subject = 'grain ' || id AND kind = 'expire'))",
                (standing.sent,),
            )

    def forget(self) -> None:
        with self._database.transaction():
            self._database.run("DELETE FROM settings WHERE name = ?", (_SETTING,))
            for table in ("removed", "refused", "conflicts"):
                self._database.run(f"DELETE FROM replica_{table}")

    def backlog(self) -> int:
        """How many entries of the chain the hub has yet to get."""
        standing = self.standing()
        head = self._database.one("SELECT max(seq) FROM audit") or 0
        return max(0, head - standing.sent) if standing else 0

    def unsent(self, what: str) -> set[int]:
        """The ids of the segments or grains that the hub has yet to hear of."""
        standing = self.standing()
        sql = "SELECT subject FROM audit WHERE seq > ? AND +subject LIKE ?"
        rows = self._database.each(sql, (standing.sent, f"{what} %")) if standing else ()
        return {int(subject.partition(" ")[2]) for (subject,) in rows}

    def has_sent(self, subject: str) -> bool:
        standing = self.standing()
        sql = "SELECT max(seq) FROM audit WHERE subject = ?"
        return standing is None or (self._database.one(sql, (subject,)) or 0) <= standing.sent

    def gaps(self) -> dict[int, list[list[int]]]:
        """The first number and the size of each, newest first, by its boot's row."""
        found = defaultdict(list)
        sql = "SELECT boot, first_seq, count FROM gaps ORDER BY boot, first_seq DESC"
        for boot, *gap in self._database.each(sql):
            found[boot].append(gap)
        return found

    def note_received(self, address: str, sender: str) -> None:
        sql = "INSERT OR IGNORE INTO replica_received VALUES (?, ?)"
        self._database.run(sql, (bytes.fromhex(address), sender))

    def sender_of(self, address: str) -> str | None:
        sql = "SELECT sender FROM replica_received WHERE address = ?"
        sender: str | None = self._database.one(sql, (bytes.fromhex(address),))
        return sender

    def refusals(self) -> list[Refusal]:
        rows = self._database.all("SELECT address, sender, reason FROM replica_refused")
        return [Refusal(address.hex(), *rest) for address, *rest in rows]

    def note_refusal(self, refusal: Refusal) -> bool:
        """False if it is known already."""
        known = self.refusals()
        if refusal in known:
            return False
        if len(known) >= _REFUSALS_KEPT:
            self.clear_refusal(known[0].address)
        sql = "REPLACE INTO replica_refused VALUES (?, ?, ?)"
        self._database.run(sql, (bytes.fromhex(refusal.address), *refusal[1:]))
        return True

    def clear_refusal(self, address: str) -> None:
        sql = "DELETE FROM replica_refused WHERE address = ?"
        self._database.run(sql, (bytes.fromhex(address),))

    def conflicts(self) -> list[Conflict]:
        rows = self._database.all("SELECT address, rivals FROM replica_conflicts")
        return [Conflict(address.hex(), json.loads(rivals)) for address, rivals in rows]

    def set_conflicts(self, found: Iterable[Conflict]) -> None:
        rows: Mapping[str, Any] = dict(found)
        if rows != dict(self.conflicts()):
            with self._database.transaction():
                self._database.run("DELETE FROM replica_conflicts")
                self._database.run_many(
                    "INSERT INTO replica_conflicts VALUES (?, ?)",
                    ((bytes.fromhex(a), json.dumps(rivals)) for a, rivals in rows.items()),
                )
