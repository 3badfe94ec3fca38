"""A hub, with the parts of a data folder that make sense over a whole fleet."""

from typing import TYPE_CHECKING

from ...oms.did import SigningKey
from ...oms.errors import GrainwireError
from ..database import StoreError
from ..folder import DataFolder
from ..writing import Writing
from .catalogue import Catalogue
from .connection import HubDatabase
from .copies import Copies
from .devices import HubBoots, HubDevices, HubQuarantine, HubSettings
from .finding import HubFinding
from .grains import HubGrains
from .guard import HubGuard
from .handovers import Handovers
from .keys import HubKeys, HubVault
from .lookup import HubLookup, HubReadings
from .members import Member, Members
from .migration import FRONT, prepare
from .news import News
from .share import Share
from .url import HubUrl
from .views.feed import HubFeed
from .views.seals import HubSeals
from .views.series import HubSeries
from .writing import HubAudit, HubErasure, HubRemoval, NoContent

if TYPE_CHECKING:
    from .views.memory import HubMemory


class NotOnHubError(GrainwireError, AttributeError):
    """A part that only a gateway's own folder has."""


class HubFolder(DataFolder):
    """One thread's view of the hub."""

    is_hub = True
    database: HubDatabase
    keys: HubKeys
    vault: HubVault
    audit: HubAudit
    devices: HubDevices
    boots: HubBoots
    readings: HubReadings
    lookup: HubLookup
    grains: HubGrains
    series: HubSeries

    def __init__(self, url: str, *, create: bool = True) -> None:
        self.path = None  # type: ignore[assignment]
        self.database = database = HubDatabase(HubUrl(url))
        try:
            prepare(database, create=create)
            if database.setting(FRONT):
                raise StoreError(f"{database.path} is a hub's data server: name the hub itself")
        except BaseException:
            database.close()
            raise
        self.keys = HubKeys(database)
        self.members = Members(database, self.keys)
        self.catalogue = Catalogue(database)
        self.vault = HubVault(database, self.keys, lambda: self.grains.private())
        self.audit = HubAudit(self)
        self.settings = HubSettings(database, self.audit)
        self.devices = HubDevices(database)
        self.boots = HubBoots(database)
        self.readings = HubReadings(database)
        self.lookup = HubLookup(database, self.readings)
        self.quarantine = HubQuarantine(database)
        self.copies = Copies(self)
        self.grains = HubGrains(self)
        self.content = NoContent()
        self.guard = HubGuard(self.grains, self.lookup, self.settings)
        self.finding = HubFinding(self)
        self.writing = Writing(self)
        self.erasure = HubErasure(self)
        self.removal = HubRemoval(self)
        self.news = News(self)
        self.handovers = Handovers(database)
        self.seals = HubSeals(self)
        self.series = HubSeries(self)

    def feed(self) -> HubFeed:
        return HubFeed(self)

    def memory_index(self) -> "HubMemory":
        from .views.memory import HubMemory  # it brings numpy

        return HubMemory(self)

    def __enter__(self) -> "HubFolder":
        return self

    def require_version(self) -> None:
        """A hub may be upgraded under a connection that is open."""
        prepare(self.database, create=False)

    def share(self, member: Member, key: SigningKey) -> Share:
        return Share(self.database, member, key)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            raise NotOnHubError(f"a hub has no {name}: do this on a gateway's own data folder")
