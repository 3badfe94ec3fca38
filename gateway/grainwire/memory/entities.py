"""Entities: found in observations by a language model, and merged by meaning and nearness.

Each change is a new grain that names the observations behind it. The first one's address is the id.

An entity is placed at the observations that mention it, and counts only those. If none does, it
goes to the one closest in meaning, or to the middle of a batch that was all in one spot. Names with
different numbers are never merged.

When the model's answer is cut off, it is given half as many observations at a time. Those that it
failed on wait for it, across restarts, and are not archived meanwhile.
"""

import logging
import math
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from ..oms.errors import ArgumentError
from ..store.memory.entries import EDGE, ENTITY, Entry, words_in
from ..store.memory.index import Area, Wanted
from ..store.memory.scoring import Vector
from . import checks
from .gists import merged
from .misses import are_at_odds
from .models.language import CutOffError, LLMClient
from .nodes import EdgeType
from .placing import ALL
from .records import Records
from .view import Look, View
from .wording import COMMON_WORDS, is_form_of, telling_words

_log = logging.getLogger(__name__)

_A_CALL = 50  # observations
_MAX_CUT_OFFS = 3  # of one observation, which then waits for a restart; or in a row, ending a pass
_STEADY_AFTER = 20  # sightings; an entity's place is the mean of about so many of the last
_MAX_NAMES = 10_000  # whose vectors are remembered


class Entities:
    def __init__(self, view: View, records: Records, llm: LLMClient | None) -> None:
        self._view = view
        self._records = records
        self._llm = llm
        self._names: dict[str, Vector] = {}
        self._failed_at = 0
        self._cut_offs = Counter[int]()  # by observation, when it was asked about alone
        self._cut_offs_in_a_row = 0
        self._running = threading.Lock()

    def add(self, entity: Entry, merge: bool) -> str:
        if not merge:
            return self._view.store(self._records.grain(entity))
        self._learn_names(look := Look(self._view), [entity])
        with self._view.writing():
            return self._keep(look, [entity])[0]

    def extract(self) -> None:
        """From every observation that waits. After a failure they wait on, behind the others."""
        with self._running:
            self._cut_offs_in_a_row = 0
            for after in dict.fromkeys((self._failed_at, 0)) if self._llm else ():
                while batch := self._waiting(after):
                    after = max(batch)
                    if not self._extract(batch):
                        self._failed_at = after
                        return
                    if len(batch) < _A_CALL:  # what has come since waits for a fuller call
                        break
            self._failed_at = 0
            if not self._cut_offs:
                self._view.extraction_trouble = None

    def _waiting(self, after: int) -> dict[int, Entry]:
        with self._view.lock:
            self._view.refresh()
            return self._view.writer().unextracted(after, _A_CALL)

    def _extract(self, batch: dict[int, Entry]) -> bool:
        assert self._llm
        batch = {n: entry for n, entry in batch.items() if self._cut_offs[n] < _MAX_CUT_OFFS}
        if not (observations := list(batch.values())):
            return True
        try:
            named = list(self._llm.extract_entities([entry.text for entry in observations]) or ())
        except CutOffError as error:
            return self._extract_halves(batch, error)
        except Exception as error:
            self._note_failure(error)
            return False
        self._cut_offs_in_a_row = 0
        for row_id in batch:
            del self._cut_offs[row_id]
        found = {
            (s.text.casefold(), s.address): s
            for n in named
            for s in self._sightings(n, observations)
        }
        sightings = sorted(found.values(), key=lambda sighting: sighting.time)
        look = Look(self._view)
        self._learn_names(look, sightings)
        with self._view.writing():
            # Another program may have done some of them meanwhile.
            ours = {batch[row_id].address for row_id in self._view.writer().extracted(list(batch))}
            sightings = [sighting for sighting in sightings if sighting.address in ours]
            self._join(look, sightings, self._keep(look, sightings))
        return True

    def _extract_halves(self, batch: dict[int, Entry], error: CutOffError) -> bool:
        """Fewer observations need a shorter answer."""
        if half := len(items := list(batch.items())) // 2:
            return self._extract(dict(items[:half])) and self._extract(dict(items[half:]))
        self._note_failure(error)
        self._cut_offs.update(list(batch))
        self._cut_offs_in_a_row += 1
        return self._cut_offs_in_a_row < _MAX_CUT_OFFS

    def _note_failure(self, error: Exception) -> None:
        _log.warning("the language model failed; entities will be looked for later: %s", error)
        self._view.extraction_trouble = str(error)[:200] or type(error).__name__

    def _sightings(self, named: Any, observations: list[Entry]) -> Iterator[Entry]:
        """Each is its observation, under the entity's name."""
        try:
            name = checks.name("a name", named["name"].strip())
            kind = named.get("entity_type")
            kind = checks.name("a type", kind) if kind and isinstance(kind, str) else None
        except (ArgumentError, TypeError, KeyError, AttributeError):
            return
        try:
            confidence = min(max(checks.number("a confidence", named.get("confidence", 1)), 0), 1)
        except ArgumentError:
            confidence = 1.0
        for entry in self._mentioning(name, named, observations):
            yield entry._replace(
                kind=ENTITY, text=name, label=kind, confidence=confidence, detail=None, episode=None
            )

    def _mentioning(
        self, name: str, named: Mapping[str, Any], observations: list[Entry]
    ) -> list[Entry]:
        words = telling_words(name)
        counts = []
        for entry in observations:
            own = set(words_in(entry.text))
            counts.append(sum(any(is_form_of(word, other) for other in own) for word in words))
        found = [
            e for e, count in zip(observations, counts, strict=True) if 0 < count == len(words)
        ]
        # "A red box near a blue chair" has the words of "red chair".
        found = [entry for entry in found if _has_phrase(entry.text, words)] or found
        index = named.get("observation_index")
        # A model that points at a text with none of the words is trusted only if no text has them.
        if type(index) is int and 0 <= index < len(counts) and (counts[index] or not found):
            return [*found, observations[index]]
        if found:
            return found
        if best := max(counts):
            return [observations[counts.index(best)]]
        texts = [entry.text for entry in observations]
        if (vectors := self._view.embedder.embed([name, *texts])) is not None:
            similarities = vectors[1:] @ vectors[0]
            if similarities.max() >= self._view.embedder.threshold:
                return [observations[int(similarities.argmax())]]
        together = len({entry.frame for entry in observations}) == 1
        if (
            together
            and (whole := merged(observations)).radius <= self._view.config.entity_spatial_radius
        ):
            return [min(observations, key=lambda entry: math.dist(entry.point, whole.point))]
        return []

    def _nearby(self, look: Look, sighting: Entry) -> list[Entry]:
        """In the sighting's frame."""
        frame, radius = sighting.frame or "", self._view.config.entity_spatial_radius
        near = look.frames.everywhere(Area(frame, sighting.point, radius))
        with self._view.lock:
            found = self._view.index.entries(Wanted((ENTITY,), near=near), "newest", ALL)
        return [look.frames.moved(entry, frame) for entry in found]

    def _learn_names(self, look: Look, sightings: list[Entry]) -> None:
        if not self._view.embedder:
            return
        if len(self._names) > _MAX_NAMES:
            self._names = {}
        known = {entry.text for s in sightings for entry in (s, *self._nearby(look, s))}
        if names := sorted(known - self._names.keys()):
            vectors = self._view.embedder.embed(names)
            self._names |= {} if vectors is None else dict(zip(names, vectors, strict=True))

    def _is_same(self, one: str, other: str) -> bool:
        if one.casefold() == other.casefold() or telling_words(one) == telling_words(other) != ():
            return True
        numbers = [
            {w for w in telling_words(name) if not w.isalpha() or len(w) == 1}
            for name in (one, other)
        ]
        if all(numbers) and numbers[0] != numbers[1]:  # dock 1 is not dock 2
            return False
        if are_at_odds(one, other):
            return False
        vectors = [self._names[name] for name in (one, other) if name in self._names]
        threshold = self._view.config.entity_similarity_threshold
        return len(vectors) == 2 and float(vectors[0] @ vectors[1]) >= threshold

    def _keep(self, look: Look, sightings: list[Entry]) -> list[str]:
        """Inside a transaction. Returns the id of each sighting's entity."""
        radius = self._view.config.entity_spatial_radius
        changed: dict[str | int, Entry] = {}  # by id; a new one by the place of its first sighting
        owners: list[str | int] = []
        sources: dict[str | int, dict[str, None]] = {}
        for place, sighting in enumerate(sightings):
            frame = sighting.frame or ""
            known: dict[str | int, Entry] = {e.id: e for e in self._nearby(look, sighting)}
            known |= {key: look.frames.moved(entry, frame) for key, entry in changed.items()}
            distances = {
                key: math.dist(entry.point, sighting.point)
                for key, entry in known.items()
                if entry.frame == frame and self._is_same(entry.text, sighting.text)
            }
            owner = min(
                (k for k in distances if distances[k] <= radius),
                key=distances.__getitem__,
                default=place,
            )
            if sighting.address not in sources.setdefault(owner, {}):
                changed[owner] = _seen_again(known[owner], sighting) if owner in known else sighting
                sources[owner][sighting.address] = None
            owners.append(owner)
        ids = {}
        for owner, entity in changed.items():
            grain = self._records.grain(entity, list(filter(None, sources[owner])))
            self._view.storage.writing.add_new(grain)
            ids[owner] = entity.key or grain.address
        return [ids[owner] for owner in owners]

    def _join(self, look: Look, sightings: list[Entry], ids: list[str]) -> None:
        """Entities seen near each other in one batch occur together."""
        radius, pairs = self._view.config.entity_spatial_radius, {}
        for (one, first), (other, second) in combinations(zip(ids, sightings, strict=True), 2):
            if (
                one != other
                and first.frame == second.frame
                and math.dist(first.point, second.point) <= radius
            ):
                pairs[min(one, other), max(one, other)] = second.time
        for (one, other), time in pairs.items():
            edge = edge_entry(one, other, EdgeType.COOCCURS_WITH, time)
            wanted = Wanted((EDGE,), one, edge.label, containing=other)
            if not self._view.index.entries(wanted, "newest", 1):
                self._view.storage.writing.add_new(self._records.grain(edge))


def _has_phrase(text: str, words: tuple[str, ...]) -> bool:
    own = [word for word in words_in(text) if word in words or word not in COMMON_WORDS]
    starts = range(len(own) - len(words) + 1)
    return any(all(map(is_form_of, words, own[start:])) for start in starts)


def edge_entry(source: str, target: str, kind: EdgeType, time: float) -> Entry:
    return Entry("", EDGE, target, time, time, layer=source, label=kind.value)


def _seen_again(entity: Entry, sighting: Entry) -> Entry:
    share = 1 / min(entity.size + 1, _STEADY_AFTER)
    x, y, z = (a + (b - a) * share for a, b in zip(entity.point, sighting.point, strict=True))
    return entity._replace(
        time=min(entity.time, sighting.time),
        until=max(entity.until, sighting.until),
        x=x,
        y=y,
        z=z,
        label=entity.label or sighting.label,
        size=entity.size + 1,
        confidence=max(entity.confidence, sighting.confidence),
        detail=sighting.detail or entity.detail,
        revision=entity.revision + 1,
    )
