"""A hub: the store of a whole fleet."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from typing import IO, Any

from ...oms.did import Documents
from ...oms.errors import GrainwireError, NotFoundError
from ..audit import Seal
from ..content import SCHEME, Content
from ..database import StoreError
from ..erasure import Shredder
from ..memory.index import MemoryIndex
from ..names import CurrentNames
from ..readings.corrections import MARK, Correction
from ..readings.merging import Readings
from ..readings.series import Feed
from ..replication import Conflict
from ..settings import Settings
from ..storage import Storage
from . import verify
from .administration import Members
from .audit import HubAudit, HubSeals
from .catalogue import Catalogue
from .connection import HubDatabase, HubUrl
from .devices import Handovers, HubBoots, HubDevices, HubQuarantine
from .feed import HubFeed
from .grains import HubGrains
from .keys import HubKeys, HubVault
from .migrations import FRONT, prepare
from .news import News
from .readings import HubSegments
from .series import HubSource


class HubSettings(Settings):
    _database: HubDatabase

    def documents(self) -> Documents:
        """The hub's own, and any on which all the gateways that have it agree."""
        sql = "SELECT DISTINCT documents FROM reports WHERE documents <> '{}'"
        given = [json.loads(text) for (text,) in self._database.all(sql)]
        agreed = {
            did: document
            for documents in given
            for did, document in documents.items()
            if all(others.get(did, document) == document for others in given)
        }
        return agreed | dict(super().documents())


class NoContent(Content):
    """Large content stays on its gateway."""

    def put(self, *_: Any, **__: Any) -> tuple[str, int]:
        raise GrainwireError("a hub holds no large content: store it on a gateway")

    def open(self, digest: str) -> IO[bytes]:
        raise NotFoundError(f"the content {SCHEME}{digest} is on its gateway, not on the hub")

    def size(self, digest: str) -> int | None:
        return None

    def collect(self, grace_s: float = 0) -> Iterator[int]:
        return iter(())


class HubShredder(Shredder):
    """PostgreSQL frees deleted rows when it vacuums. Their keys are destroyed at once."""

    def __init__(self, audit: HubAudit, grains: HubGrains) -> None:
        self._audit = audit
        self._grains = grains

    def transaction(self) -> AbstractContextManager[None]:
        return self._audit.writing()

    def shred(self, row_id: int, kind: str) -> None:
        self._grains.remove(row_id, kind)

    def shred_quarantined(self, data: bytes) -> None:
        """What was refused stays on its gateway."""

    def shred_sensors(self, subject: str) -> None:
        """They are their gateways' to write."""


class Hub(Storage):
    database: HubDatabase
    vault: HubVault
    devices: HubDevices
    segments: HubSegments
    grains: HubGrains

    def __init__(self, url: str, *, create: bool = True) -> None:
        self.path = None
        self.database = database = HubDatabase(HubUrl(url))
        try:
            prepare(database, create=create)
            if database.setting(FRONT):
                raise StoreError(f"{database.path} is a hub's data server: name the hub itself")
        except BaseException:
            database.close()
            raise
        self.keys = keys = HubKeys(database)
        self.vault = HubVault(database, keys)
        self.audit = audit = HubAudit(database, keys)
        self.settings = HubSettings(database, audit)
        self.devices = HubDevices(database)
        self.boots = HubBoots(database)
        self.names = CurrentNames(self.devices, self.boots, database.skips)
        self.quarantine = HubQuarantine(database)
        self.segments = HubSegments(database)
        readings = Readings(database, self.segments)
        self.grains = HubGrains(database, audit, self.vault, readings, self.settings)
        self.content = NoContent()
        self._source = HubSource(database, self.segments, self.grains)
        super().__init__(self._source, HubShredder(audit, self.grains))
        self.members = Members(database)
        self.catalogue = Catalogue(database)
        self.handovers = Handovers(database)
        self.news = News(database, self.grains, self.guard)

    def raw_feed(self) -> Feed:
        return HubFeed(self.database, self._source)

    def corrections(self) -> list[Correction]:
        """A gateway's count only for devices that it has had, as in the view `corrections`."""
        said = [(gateway, self.grains.find(a.hex())) for gateway, a in self.corrections_mark()]
        homes = self.devices.homes() if said else {}
        had = set(self.database.all("SELECT gateway, id FROM devices")) if said else set()
        names = {(gateway, one.hex()): homes[one][0] for gateway, one in had}
        found = []
        for gateway, row in said:
            if row and (one := Correction.of(row.grain)):
                if not one.device:
                    host = self._source.mounted(gateway, one.sensor).removeprefix(one.sensor)
                    found.append(one._replace(device=host))
                elif name := names.get((gateway, one.device)):
                    found.append(one._replace(device=name))
        return found

    def corrections_mark(self) -> list[tuple[int, bytes]]:
        shares = self.database.all("SELECT gateway FROM labels WHERE label = $1", (MARK,))
        sql = (
            "SELECT gateway, address FROM grains WHERE gateway = ANY ($1::int[])"
            " AND tags @> $2::text[] AND ended_ms IS NULL ORDER BY time_ms, id"
        )
        return shares and self.database.all(sql, ([gateway for (gateway,) in shares], [MARK]))

    def memory_index(self) -> MemoryIndex:
        from .memory.index import HubMemory  # it brings numpy

        return HubMemory(self.database, self.grains, self._source)

    def index_vectors(self) -> list[str]:
        """As the owner: those that were too many for their gateways, whose names it returns."""
        from .memory.shortlist import Indexing  # it brings numpy

        with closing(HubDatabase(self.database.url)) as own:
            return list(Indexing(own).catch_up())

    def seal_of(self, address: str) -> Seal | None:
        return HubSeals(self.database, self.segments).of(address)

    def faults(self, checked: Callable[[int], None], did: str | None = None) -> Iterator[str]:
        return verify.faults(self, checked, did)

    def conflicts(self) -> list[Conflict]:
        return self.news.conflicts()

    def replication(self) -> dict[str, Any]:
        return {"gateways": self.news.standings()}

    def is_ours(self, did: str) -> bool:
        return True
