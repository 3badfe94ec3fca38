"""Episodes: a grain when one starts, whose address is its id, and another when it ends."""

import json
from typing import Any

from ..oms.errors import ArgumentError, brief
from ..store.filter import Filter
from ..store.goals import state_of, terms_of
from ..store.memory.entries import EPISODE, GIST, Entry
from ..store.memory.index import Wanted
from .details import detail_of
from .nodes import EpisodeStatus
from .placing import ALL
from .records import Records
from .view import Look, View

_ACTIVE = EpisodeStatus.ACTIVE.value
_LOOKED_BACK = 200  # episodes, for the one that a new one follows
_NAMED = 5  # failed goals in a summary
_MAX_TEXT = 200  # of a goal's description, and of its reason


def summary_of(view: View, episode: Entry) -> str:
    """For one that is active, the goals that have failed so far."""
    if episode.label != _ACTIVE:
        return str(detail_of(episode).get("gist") or "")
    with view.lock:
        return _failed_goals(view, episode)


def _failed_goals(view: View, episode: Entry) -> str:
    """Since it began, by the store's order and clock: the memory's clock may be a simulator's."""
    storage, failed = view.storage, []
    with storage.database.snapshot():
        if (start := storage.grains.find(episode.id)) is None:
            return ""
        since = Filter(type="goal", since_ms=start.stored_ms)
        for row in list(storage.grains.matching(since, "arrival")):
            versions = storage.guard.lineage(row) if state_of(row) == "failed" else []
            failing = (one for one in versions if one.grain.fields.get("goal_state") == "failed")
            if next(failing, start).id > start.id:
                terms = terms_of(versions)
                name, why = (
                    str(terms.get(n, ""))[:_MAX_TEXT] for n in ("description", "state_reason")
                )
                failed.append(f'The goal "{name}" failed{": " * bool(why)}{why}.')
    more = [f"{len(failed) - _NAMED} more goals failed."] if len(failed) > _NAMED else []
    return " ".join(failed[:_NAMED] + more)


class Episodes:
    def __init__(self, view: View, records: Records) -> None:
        self._view = view
        self._records = records
        self._open: list[str] | None = None  # the active one last

    @property
    def active(self) -> str | None:
        return opened[-1] if (opened := self._opened()) else None

    def start(self, name: str, metadata: str | None, parent: str | None, time: float) -> str:
        with self._view.lock:
            look = Look(self._view)
            if parent and not look.one(EPISODE, key=parent):
                raise ArgumentError(f"no episode has the id {brief(parent)}")
            earlier = look.entries(Wanted((EPISODE,), episode=parent), "newest", _LOOKED_BACK)
            follows = next((entry.id for entry in earlier if entry.episode == parent), None)
            detail = json.dumps({"metadata": json.loads(metadata or "{}"), "follows": follows})
            entry = Entry(
                "", EPISODE, name, time, time, label=_ACTIVE, episode=parent, detail=detail
            )
            opened = self._opened()
            opened.append(self._store(entry))
            return opened[-1]

    def leave(self) -> Entry | None:
        """From now on observations go to its parent, or to the episode that it interrupted."""
        with self._view.lock:
            look, opened = Look(self._view), self._opened()
            while opened:
                episode = look.one(EPISODE, key=opened.pop())
                if episode and episode.label == _ACTIVE:  # else another program has ended it
                    opened.sort(key=lambda other: other == episode.episode)
                    return episode
            return None

    def end(self, episode: Entry, status: EpisodeStatus, gist: str, time: float) -> None:
        with self._view.lock:
            # Failures come first, since an answer cuts a long summary at its end.
            gist = "\n".join(filter(None, (_failed_goals(self._view, episode), gist)))
            ending = {"end": time, "gist": gist, "extent": self._extent(episode.id)}
            detail = json.dumps(detail_of(episode) | ending)
            self._store(
                episode._replace(label=status.value, detail=detail, revision=episode.revision + 1)
            )

    def _extent(self, episode: str) -> list[Any]:
        """How many observations it has had, archived ones too, and their first and last times."""
        gists = Look(self._view).entries(Wanted((GIST,), episode=episode), "oldest", ALL)
        size, *times = self._view.index.extent(Wanted(episode=episode))
        size += self._view.index.tiers.count_archived(episode)
        known = [t for t in times if t is not None] + [t for g in gists for t in (g.time, g.until)]
        return [size, min(known, default=None), max(known, default=None)]

    def _opened(self) -> list[str]:
        """At first, those that an earlier run left open."""
        with self._view.lock:
            if self._open is None:
                self._view.refresh()
                found = self._view.index.entries(Wanted((EPISODE,), label=_ACTIVE), "added", ALL)
                self._open = [entry.id for entry in reversed(found)]
            return self._open

    def _store(self, entry: Entry) -> str:
        return self._view.store(self._records.grain(entry, [entry.key] if entry.key else []))
