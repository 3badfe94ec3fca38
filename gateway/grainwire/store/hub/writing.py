"""Writing straight to the hub. The policies are a gateway's own, and the hub keeps a chain too."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from ...oms.errors import GrainwireError, NotFoundError
from ..audit import Audit, Entry, link_hash
from ..content import SCHEME, Content
from ..erasure import Erasure
from ..removal import Removal
from ..replica.batch import Link
from ..wall_clock import now_ms
from .migration import HUB
from .share import Share

if TYPE_CHECKING:
    from .folder import HubFolder


class HubAudit(Audit):
    def __init__(self, hub: "HubFolder") -> None:
        self._hub = hub
        self._database = hub.database
        self._share: Share | None = None
        self._links: list[Link] = []
        self._head = (0, b"")

    @property
    def share(self) -> Share:
        assert self._share, "only inside `writing`"
        return self._share

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction on the hub's own share. Its entries are signed as it ends."""
        if self._share:
            yield
            return
        hub = self._hub
        if not hub.keys.is_owner:
            raise GrainwireError(
                f"only the hub's owner writes straight to it, and {hub.database.path} is not it:"
                " a gateway writes to its own folder, and syncs"
            )
        share = hub.share(hub.members.all()[HUB], hub.keys.gateway)
        try:
            with share.transaction():
                self._share, self._head = share, share.last_entry()
                yield
                share.append(self._links)
        finally:
            self._share, self._links = None, []

    def next_seq(self) -> int:
        return self._head[0] + 1

    def record(self, kind: str, subject: str, detail: str, origin: bytes | None = None) -> bytes:
        """Returns the entry's hash."""
        with self.writing():
            entry, previous = Entry(self.next_seq(), now_ms(), kind, subject, detail), self._head[1]
            self._links.append(
                Link(entry, previous, digest := link_hash(previous, entry), None, origin)
            )
            self._head = (entry.seq, digest)
        return digest

    def append(self, kind: str, subject: str, detail: Any = "") -> None:
        self.record(kind, subject, detail if isinstance(detail, str) else json.dumps(detail))

    def entries(self, after: int = 0) -> Iterator[Entry]:
        """Of every chain, a gateway at a time. The subject starts with its name."""
        sql = (
            "SELECT seq, time_ms, kind, name || ': ' || subject, detail FROM audit"
            " JOIN gateways ON id = gateway WHERE seq > $1 ORDER BY gateway, number"
        )
        with self._database.snapshot():
            yield from (Entry(*row) for row in self._database.each(sql, (after,)))


class HubErasure(Erasure):
    def __init__(self, hub: "HubFolder") -> None:
        super().__init__(hub)
        self._hub = hub

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._hub.audit.writing(), super().transaction():
            yield

    def _overwrite_deletions(self) -> None:
        """PostgreSQL frees deleted rows when it vacuums. Their keys are destroyed at once."""


class NoContent(Content):
    """Large content stays on its gateway."""

    def __init__(self) -> None:
        pass

    def put(self, *_: Any, **__: Any) -> tuple[str, int]:
        raise GrainwireError("a hub holds no large content: store it on a gateway")

    def open(self, digest: str) -> IO[bytes]:
        raise NotFoundError(f"the content {SCHEME}{digest} is on its gateway, not on the hub")

    def size(self, digest: str) -> int | None:
        return None

    def digests(self) -> Iterator[str]:
        return iter(())

    def collect(self, grace_s: float = 0) -> Iterator[int]:
        return iter(())

    def named_by(self, row_id: int) -> set[str]:
        return set()


class HubRemoval(Removal):
    def extract(self, digest: bytes) -> list[bytes]:
        if self._folder.lookup.grain(digest) is None:
            return []
        raise GrainwireError(
            "a board's reading is sealed in its gateway's chain: change or delete it on that"
            " gateway, and the hub follows"
        )

    def rollups(self, device: str | None, observer_id: str | None) -> Iterator[dict[str, Any]]:
        """The hub keeps the readings themselves."""
        return iter(())
