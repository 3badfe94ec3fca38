"""Consolidation: observations become the sources of gists. Archiving then removes them."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..oms.errors import GrainError
from ..oms.grain import Grain
from ..oms.protection import Attempt
from ..store.memory.entries import BODY, GIST, HIGHLIGHT, Entry
from ..store.memory.index import Wanted
from ..store.sqlite.memory.filing import PAUSE_S
from ..times import now_ms
from . import checks
from .dbscan import NOISE, dbscan
from .gists import COMMON_FROM, Digest, gist_text, merged, pieces
from .models.language import LLMClient
from .placing import ALL
from .records import Records, trace_of
from .view import NOTED, Look, View

_log = logging.getLogger(__name__)

_AT_ONCE = 50_000  # observations that are clustered together
_EXACT_UP_TO = 2000  # points; more are first snapped to a grid a tenth of eps wide
_GIST_WIDTH = 4  # times eps
_GISTS_A_COMMIT = 20
_REMOVALS_A_COMMIT = 250
_JOINED_UP_TO = 3  # gists that make an episode's summary as they are


class Consolidation:
    def __init__(self, view: View, records: Records, llm: LLMClient | None) -> None:
        self._view = view
        self._records = records
        self._llm = llm
        self._llm_is_down = False
        self._tiers = view.index.tiers
        self._running = threading.Lock()

    def episode(self, episode: str) -> str:
        """Returns the episode's summary."""
        with self._running:
            self._llm_is_down = False
            for batch in self._short_term(None, episode):
                self._summarise([batch], self._digest(batch))
            look = Look(self._view)
            gists = look.entries(Wanted((GIST,), episode=episode), "oldest", ALL)
            texts = [gist.text for gist in gists]
            if len(texts) <= _JOINED_UP_TO:
                return "\n".join(filter(None, texts))
            notes = look.entries(Wanted((HIGHLIGHT,), episode=episode), "newest", _AT_ONCE // 10)
            if written := self._written(lambda llm: llm.summarize(texts)):
                return written
            return gist_text(
                self._digest(notes).highlights(notes), sum(gist.size for gist in gists)
            )

    def time_window(self) -> list[str]:
        config, made = self._view.config, []
        with self._running:
            self._llm_is_down = False
            for batch in self._short_term(self._view.now() - config.consolidation_window, None):
                made += self._summarise(list(self._clusters(batch)), self._digest(batch))
        return made

    def archive(self, spare_unextracted: bool) -> int:
        view, storage, count, after = self._view, self._view.storage, 0, 0
        latest = {entry.address for entry in Look(view).latest(BODY, None)}
        before = view.now() - view.config.archive_after_seconds
        while True:
            with view.writing():
                batch = view.writer().archivable(
                    before, spare_unextracted, after, _REMOVALS_A_COMMIT
                )
                for row in filter(None, map(storage.grains.find, batch.values())):
                    try:
                        storage.guard.check_removal(
                            row, Attempt(row.grain, None, None, now_ms(), {})
                        )
                    except GrainError:
                        continue
                    if row.grain.address not in latest and view.writer().is_replicated(row.id):
                        storage.writing.expire(row)
                        count += 1
            if len(batch) < _REMOVALS_A_COMMIT:
                return count
            after = max(batch)
            time.sleep(PAUSE_S)

    def _digest(self, entries: list[Entry]) -> Digest:
        def mentions(word: str) -> int:
            with self._view.lock:
                return self._view.writer().mentions(word, COMMON_FROM)

        return Digest(entries, mentions)

    def _short_term(self, before: float | None, episode: str | None) -> Iterator[list[Entry]]:
        self._view.refresh()
        after = 0
        while True:
            with self._view.lock:
                batch = self._tiers.observations(False, before, episode, after, _AT_ONCE)
            if not batch:
                return
            yield list(batch.values())
            after = max(batch)

    def _clusters(self, observations: list[Entry]) -> Iterator[list[Entry]]:
        """By DBSCAN on the floor plan of each frame. What it calls noise stays as it is."""
        eps, least = (
            self._view.config.consolidation_spatial_eps,
            self._view.config.consolidation_min_samples,
        )
        for frame in sorted({entry.frame or "" for entry in observations}):
            own = [entry for entry in observations if entry.frame == frame]
            points = np.array([entry.point[:2] for entry in own])
            if (
                len(points) > _EXACT_UP_TO
            ):  # else a parked robot costs the square of its observations
                points = np.round(points / (eps / 10)) * (eps / 10)
            unique, back, weights = np.unique(
                points, axis=0, return_inverse=True, return_counts=True
            )
            labels = dbscan(unique, weights, eps, max(1, int(least)))
            clusters: dict[int, list[Entry]] = {}
            for entry, label in zip(own, labels[back.reshape(-1)].tolist(), strict=True):
                clusters.setdefault(label, []).append(entry)
            yield from (
                found for label, found in clusters.items() if label != NOISE and len(found) >= least
            )

    def _summarise(self, groups: list[list[Entry]], digest: Digest) -> list[str]:
        config, made = self._view.config, []
        widest = _GIST_WIDTH * config.consolidation_spatial_eps
        parts = [p for group in groups for p in pieces(group, widest, config.consolidation_window)]
        step = 1 if self._llm else _GISTS_A_COMMIT
        for start in range(0, len(parts), step):
            grains = [(part, self._gist(part, digest)) for part in parts[start : start + step]]
            with self._view.writing():
                for part, grain in grains:
                    # Another program may have consolidated or removed them meanwhile.
                    if self._tiers.are_short_term([entry.address for entry in part]):
                        self._view.storage.writing.add_new(grain)
                        made.append(grain.address)
        return made

    def _gist(self, sources: Sequence[Entry], digest: Digest) -> Grain:
        layers: dict[str, list[str]] = {}
        for entry in sources:
            layers.setdefault(entry.layer or "", []).extend([entry.text] if entry.text else [])
        highlights = digest.highlights(sources)
        (layer, texts), *others = layers.items()
        written = highlights and self._written(
            lambda llm: llm.synthesize(layers) if others else llm.summarize(texts)
        )
        seen = [entry for entry in sources if entry.label not in (BODY, NOTED)]
        gist = merged(sources)._replace(
            kind=GIST,
            text=written or gist_text(highlights, sum(bool(e.text.strip()) for e in sources)),
            layer=None if others else layer,
            label=None,
            confidence=1.0,
            detail=json.dumps({"last": [seen[-1].time, *seen[-1].point]}) if seen else None,
        )
        notes = [
            {"text": h.text, "at": h.point, "radius": h.radius, "time": h.time, "until": h.until}
            | {"layer": h.layer, "label": h.label, "count": h.size, "source": h.address}
            for h in highlights
        ]
        addresses = [entry.address for entry in sources]
        traces = list(map(trace_of, sources))
        return self._records.grain(gist, addresses, highlights=notes, sources=traces)

    def _written(self, ask: Callable[[LLMClient], object]) -> str | None:
        """The model's text. Once it has failed, the rest of this consolidation goes without it."""
        if self._llm is None or self._llm_is_down:
            return None
        try:
            return checks.text("a summary", ask(self._llm)).strip() or None
        except Exception as error:
            _log.warning("the language model failed, so the gists are extractive: %s", error)
            self._llm_is_down = True
            return None
