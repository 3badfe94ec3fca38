"""What the tools and `mem.store` both read: entries, readings and searches, in one frame."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..oms.errors import GrainwireError
from ..oms.grain import Grain
from ..store.memory.entries import BODY, GIST, HIGHLIGHT, OBSERVATION, PARTS, Entry
from ..store.memory.index import UP, Area, Match, MemoryWriter, Order, Point, Query, Wanted
from ..store.queries import typed_address
from ..store.storage import Storage
from .boards import Boards, BoardSearch, is_called
from .config import SpatioTemporalMemoryConfig
from .details import detail_of, numbers_in
from .placing import Placing
from .questions import search_words

if TYPE_CHECKING:
    from .embedder import Embedder
    from .models.embeddings import EmbeddingProvider

Fix = tuple[float, str, Point]  # a time, a frame and a point in it

NOTED = "note"  # the source type of what a model asked to be remembered
_LOOKED_BACK = 20
_READER_PATIENCE_S = 2.0
_RECENCY_POOL = 5  # times the results asked for, among which recency may reorder


class View:
    """Lasts as long as the memory is open. `lock` guards its one connection."""

    def __init__(
        self,
        storage: Storage,
        config: SpatioTemporalMemoryConfig,
        provider: "EmbeddingProvider | None",
        now: Callable[[], float],
        writes: bool,
    ) -> None:
        self.storage = storage
        self.config = config
        self.now = now
        self.lock = threading.RLock()
        self.index = storage.memory_index()
        self._provider, self._writes = provider, writes
        self._embedder: Embedder | None = None
        self.patience_s = math.inf if writes else _READER_PATIENCE_S
        self.boards = Boards(storage)
        self.board_search = BoardSearch(storage)
        self.flush: Callable[[], None] = lambda: None
        self.settle_entities: Callable[[], bool] = lambda: True  # not under the lock
        self.extraction_trouble: str | None = None  # why observations still wait for the model
        self.last_seen: Fix | None = None  # of what this program added
        self.last_pose: Fix | None = None
        self.has_home = False  # whether anything is known to be in the configured frame
        self.closed = False

    @property
    def embedder(self) -> "Embedder":
        if self._embedder is None:
            from .embedder import Embedder  # it brings numpy

            with self.lock:
                if self._embedder is None:
                    patience_s = self.config.model_patience
                    self._embedder = Embedder(
                        self._provider, self.index, self.lock, self._writes, patience_s
                    )
        return self._embedder

    def check_open(self) -> None:
        if self.closed:
            raise GrainwireError("this memory has been closed")

    def writer(self) -> MemoryWriter:
        self.check_open()
        if self.index.writer is None:
            raise GrainwireError("a hub's memory can only be read: write on a gateway, and sync")
        return self.index.writer

    def check_writable(self) -> None:
        self.writer()

    def refresh(self, flush: bool = True) -> None:
        with self.lock:
            self.check_open()
            if flush:
                self.flush()
            self.index.refresh()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, after all that was added before it."""
        with self.lock:
            self.refresh()
            with self.storage.writing.transaction():
                yield

    def store(self, grain: Grain) -> str:
        with self.writing():
            self.storage.writing.add_new(grain)
        return grain.address


class Look:
    """One question's look at the memory as it is now."""

    def __init__(self, view: View, frame: str | None = None, flush: bool = True) -> None:
        self.view = view
        self.config = view.config
        self.now = view.now()
        self.notes: list[str] = []
        self._named = frame
        with view.lock:
            view.refresh(flush)
            self.zone = view.storage.settings.zone()
            self.placing = Placing(view.index, view.storage, view.config)
            self.frames = self.placing.frames
            self.frame = frame or self._usual_frame()

    def around(self, x: float, y: float, z: float | None, radius: float) -> tuple[Area, ...]:
        """With no z, at any height."""
        area = Area(self.frame, (x, y, z or 0.0), radius, UP if z is None else None)
        return self.frames.everywhere(area)

    def entries(self, wanted: Wanted, order: Order, count: int) -> list[Entry]:
        with self.view.lock:
            found = self.view.index.entries(self._within(wanted), order, count)
        return [self.frames.moved(entry, self.frame) for entry in found]

    def one(self, kind: str, **only: Any) -> Entry | None:
        """By its `key` or `address`, in its own frame."""
        with self.view.lock:
            return next(iter(self.view.index.entries(Wanted((kind,), **only), "newest", 1)), None)

    def observed(
        self, wanted: Wanted, order: Order, count: int, sensors_at_any_height: bool = False
    ) -> list[Entry]:
        """Observations, and a share of sensors' readings."""
        texts = self.entries(wanted, order, count)
        with self.view.lock:
            if not self.placing.sensors:
                return texts
            asked = self._within(wanted)
            if sensors_at_any_height:
                column = self.frames.everywhere(wanted.near[0]._replace(axis=UP))
                asked = replace(asked, near=column)
            room = _room_for_sensors(len(texts), count)
            found = self.view.boards.entries(self.placing.sensors, asked, order, room)
        both = texts + [self.frames.moved(entry, self.frame) for entry in found]
        if count > 1:
            del both[count - len(found) : len(texts)]
        if order == "nearest":
            return sorted(both, key=lambda entry: wanted.near[0].distance(entry.point))[:count]
        return sorted(both, key=lambda entry: entry.until, reverse=order == "newest")[:count]

    def query(self, text: str) -> Query:
        embedder = self.view.embedder
        vector = embedder.query(text, self.view.patience_s) if embedder else None
        if embedder.trouble:
            self.notes.append(f"Matched by words only, in part or whole: {embedder.trouble}")
        return Query(search_words(text), vector, 1 if vector is None else self.config.text_weight)

    def ranked(self, query: Query, wanted: Wanted, count: int, echoes: bool = False) -> list[Match]:
        """A highlight echoes an observation until that is archived, and is left out till then."""
        weight, index, wanted = self.config.recency_weight, self.view.index, self._within(wanted)
        needed = count * (_RECENCY_POOL if weight else 1)
        with self.view.lock:
            for asked in (needed, 3 * needed, 12 * needed):
                every = index.ranked(query, wanted, asked)
                found = [match for match in every if echoes or not self.is_echo(match.entry)]
                if len(found) >= needed or len(every) < asked:
                    break
        if weight:
            found.sort(key=self.standing, reverse=True)
        return [self._moved(match) for match in found[:count]]

    def standing(self, match: Match) -> float:
        """Its score, less what the settings take off for its age."""
        fading = self.config.recency_weight / self.config.recency_halflife
        return match.score - fading * max(self.now - match.entry.until, 0)

    def sensors_matching(self, query: Query, wanted: Wanted, count: int) -> list[Match]:
        with self.view.lock:
            search, sensors = self.view.board_search, self.placing.sensors
            found = search.matches(sensors, query.words, self._within(wanted), count)
        return list(map(self._moved, found))

    def search(self, query: Query, wanted: Wanted, count: int) -> list[Match]:
        """A sensor comes before the texts that have fewer of the words."""
        found = self.ranked(query, wanted, count)
        sensors = self.sensors_matching(query, wanted, _room_for_sensors(len(found), count))
        if count > 1:
            del found[count - len(sensors) :]
        for sensor in sensors:
            ahead = [at for at, match in enumerate(found, 1) if match.coverage >= sensor.coverage]
            found.insert(max(ahead, default=0), sensor)
        return found[:count]

    def latest(self, label: str, layers: list[str] | None) -> list[Entry]:
        """The last observation of each layer that has this source type."""
        with self.view.lock:
            names = dict.fromkeys(layers or self.view.index.body_layers())
        return [
            e for name in names for e in self.entries(Wanted(layer=name, label=label), "newest", 1)
        ]

    def body_state(self, layers: list[str] | None) -> list[Entry]:
        with self.view.lock:
            sensors = [
                placed
                for placed in self.placing.sensors
                if (
                    any(is_called(placed.stay.sensor, n) for n in layers)
                    if layers
                    else placed.is_body
                )
            ]
            readings = [self.frames.moved(e, self.frame) for e in self.view.boards.latest(sensors)]
        return sorted(self.latest(BODY, layers) + readings, key=lambda entry: entry.layer or "")

    def position(self) -> tuple[str, Point] | None:
        """The robot's last pose; or where it last saw something, if the poses ended before that."""
        with self.view.lock:
            poses = [self.view.last_pose, _fix_of(self.placing.last_pose())]
            seen = self.view.last_seen or self._last_seen()
        pose = max(filter(None, poses), default=None)
        is_fresh = pose and (not seen or seen[0] - pose[0] <= self.config.pose_max_gap)
        fix = pose if is_fresh else seen
        return fix[1:] if fix else None

    def whole_id(self, given: object) -> str:
        """Of an id that may be cut short. What starts no address is left as it is."""
        with self.view.lock:
            start = typed_address(given)
            return (start and self.view.storage.queries.whole_address(start)) or str(given)

    def _last_seen(self) -> Fix | None:
        """A gist keeps the last of its sources, which may have been archived."""
        added = self.view.index.entries(Wanted(not_label=BODY), "added", _LOOKED_BACK)
        fixes = [_fix_of(entry) for entry in added if entry.label != NOTED and entry.frame][:1]
        for gist in self.view.index.entries(Wanted((GIST,)), "newest", _LOOKED_BACK):
            if gist.frame and (last := numbers_in(gist, "last", 4)):
                fixes.append((last[0], gist.frame, (last[1], last[2], last[3])))
        return max(filter(None, fixes), key=lambda fix: fix[0], default=None)

    def known_frames(self) -> list[str]:
        with self.view.lock:
            fixed = {p.frame for p in self.placing.sensors if p.frame and not p.track}
            pose = self.placing.last_pose()
            return sorted(
                fixed.union(self.view.index.frames(), [pose.frame] if pose and pose.frame else [])
            )

    def _usual_frame(self) -> str:
        """The configured one, unless nothing at all is in it."""
        home = self.config.frame
        if not self.view.has_home and (known := self.known_frames()):
            self.view.has_home = any(frame in known for frame in self.frames.related(home))
            if not self.view.has_home:
                placed = [frame for frame in known if frame != self.config.body_frame] or [home]
                return (self.position() or placed)[0]
        return home

    def _within(self, wanted: Wanted) -> Wanted:
        """Naming a frame leaves out all that is unrelated to it."""
        if self._named is None or wanted.near:
            return wanted
        return replace(wanted, near=self.around(0, 0, None, math.inf))

    def _moved(self, match: Match) -> Match:
        return match._replace(entry=self.frames.moved(match.entry, self.frame))

    def is_archived(self, gist: Entry) -> bool:
        notes = self.entries(Wanted((HIGHLIGHT,), address=gist.address), "oldest", PARTS)
        return not all(map(self.is_echo, notes))

    def is_echo(self, entry: Entry) -> bool:
        if entry.kind != HIGHLIGHT:
            return False
        return self.one(OBSERVATION, address=detail_of(entry)["source"]) is not None


def _fix_of(entry: Entry | None) -> Fix | None:
    return (entry.until, entry.frame, entry.point) if entry and entry.frame else None


def _room_for_sensors(texts: int, count: int) -> int:
    """A third of the results, and whatever the texts leave."""
    return max(1, count // 3, count - texts)
