"""What a gist keeps of its observations, chosen with no model: the statements that stand out.

Each such highlight has its own place, time and count. They are chosen for words that are rare in
the whole memory. Of statements that differ only in a number, the lowest and the highest stay; of a
long text, the part that says most. With no language model, a gist's text is its highlights, rarest
first. A gist covers one frame and one episode.
"""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from ..store.memory.entries import BODY, PARTS, Entry, words_in
from .wording import uncommon_words

JOINT = " | "
MAX_SOURCES = 200
_USUAL_HIGHLIGHTS = 6  # more are kept only for the sake of rare words
_RARE_BELOW = 40  # mentions in the whole memory
COMMON_FROM = 300
_SAME_PLACE_M = 1.5
_HIGHLIGHT_CHARACTERS = 400
_GIST_CHARACTERS = 600
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n")
_NUMBER_WEIGHT = 0.05  # a new number is seldom news


def pieces(
    observations: Sequence[Entry], widest: float, longest_gap: float
) -> Iterator[list[Entry]]:
    """Groups, each in one frame and episode, with no long pause, and at most `widest` across."""
    groups: dict[object, list[Entry]] = {}
    for entry in sorted(observations, key=lambda entry: entry.time):
        groups.setdefault((entry.frame, entry.episode), []).append(entry)
    for group in groups.values():
        gaps = [
            at for at in range(1, len(group)) if group[at].time - group[at - 1].time > longest_gap
        ]
        for start, end in pairwise([0, *gaps, len(group)]):
            points = np.array([entry.point for entry in group[start:end]])
            for rows in _compact(points, np.arange(end - start), widest / 2):
                for part in np.array_split(rows, -(-len(rows) // MAX_SOURCES)):
                    yield [group[start + row] for row in part]


def _compact(points: np.ndarray, rows: np.ndarray, radius: float) -> Iterator[np.ndarray]:
    stack = [rows]
    while stack:
        own = points[rows := stack.pop()]
        axis = own[:, np.ptp(own, axis=0).argmax()]
        low = axis <= (axis.min() + axis.max()) / 2
        if low.all() or np.linalg.norm(own - own.mean(axis=0), axis=1).max() <= radius:
            yield rows
        else:
            stack += [rows[~low], rows[low]]


class Digest:
    """Knows how rare each word is: in these observations, and by `mentions` in the whole memory."""

    def __init__(self, observations: Iterable[Entry], mentions: Callable[[str], int]) -> None:
        texts = Counter[str]()
        for entry in observations:
            texts[entry.text] += entry.size
        self._words = {text: frozenset(uncommon_words(text)) for text in texts}
        counts = Counter[str]()
        for text, times in texts.items():
            for word in self._words[text]:
                counts[word] += times
        self._news: dict[str, float] = {}
        self._rare: set[str] = set()
        for word, count in counts.items():
            seen, weight = (
                (max(count, mentions(word)), 1.0) if _is_name(word) else (count, _NUMBER_WEIGHT)
            )
            self._news[word] = math.log(1 + COMMON_FROM / seen) ** 3 * weight
            if _is_name(word) and seen < _RARE_BELOW:
                self._rare.add(word)

    def highlights(self, observations: Sequence[Entry]) -> list[Entry]:
        """The statements that add most to those before them.

        Each has the address of its last observation, and its own place, time and count.
        """
        left = _statements(observations)[::-1]  # of equals, the latest
        chosen: list[Entry] = []
        told: set[str] = set()
        kept = set(left) if len(left) <= _USUAL_HIGHLIGHTS else _extremes(left)
        while len(chosen) < PARTS - 1:
            has_room = len(chosen) < _USUAL_HIGHLIGHTS
            choices = [s for s in left if s in kept or self._is_worth(s, told, has_room)]
            if not (choices := choices or (left if not chosen else [])):
                break
            left.remove(best := max(choices, key=lambda statement: self._adds(statement, told)))
            chosen.append(best._replace(text=self._excerpt(best.text, told)))
            told |= self._words[best.text].intersection(words_in(chosen[-1].text))
        return chosen

    def _excerpt(self, text: str, told: set[str]) -> str:
        """Of a long text, the sentences that say most, in their order."""
        if len(text) <= _HIGHLIGHT_CHARACTERS:
            return text
        parts = [
            part
            for sentence in _SENTENCE_END.split(text)
            for part in textwrap.wrap(sentence, _HIGHLIGHT_CHARACTERS // 2)
        ]

        def news(at: int) -> float:
            words = set(words_in(parts[at])) - told
            return max((self._news.get(word, 0) for word in words), default=0)

        room, places = _HIGHLIGHT_CHARACTERS, []
        for at in sorted(range(len(parts)), key=news, reverse=True):
            if len(parts[at]) + 3 <= room:
                places.append(at)
                room -= len(parts[at]) + 3
        return " ".join(
            parts[at] if at == 0 or at - 1 in places else f"… {parts[at]}" for at in sorted(places)
        )

    def _is_worth(self, statement: Entry, told: set[str], has_room: bool) -> bool:
        """A rare thing is worth keeping at each of its places, and a common one once."""
        words = self._words[statement.text]
        rare = words & self._rare
        if rare - told or (rare and statement.label != BODY):
            return True
        return has_room and any(map(_is_name, words - told))

    def _adds(self, statement: Entry, told: set[str]) -> float:
        words = self._words[statement.text]
        news = sum(self._news[word] for word in sorted(words - told))
        # The same thing at another place is worth a little.
        again = sum(self._news[word] for word in sorted(words) if _is_name(word)) / 100
        return (news + again) / math.sqrt(len(words) + 4) / (2 if statement.label == BODY else 1)


def gist_text(highlights: Sequence[Entry], total: int) -> str:
    """Of so many observations in all."""
    counts = Counter[str]()
    for highlight in highlights:
        counts[highlight.text] += highlight.size
    parts: list[str] = []
    for text, count in counts.items():
        if not parts or sum(map(len, parts)) + len(text) <= _GIST_CHARACTERS:
            parts.append(text if count == 1 else f"{text} ({count}x)")
            total -= count
    return JOINT.join(parts + [f"and {total} more"] * (total > 0))


def _statements(observations: Sequence[Entry]) -> list[Entry]:
    """The same words at the same place are one statement. In order of their last times."""
    groups: dict[tuple[object, ...], list[list[Entry]]] = {}
    for entry in observations:
        if entry.text.strip():
            places = groups.setdefault((entry.layer, entry.text, entry.frame), [])
            near = (p for p in places if math.dist(p[0].point, entry.point) <= _SAME_PLACE_M)
            if place := next(near, None):
                place.append(entry)
            else:
                places.append([entry])
    found = [merged(place) for places in groups.values() for place in places]
    return sorted(found, key=lambda statement: statement.until)


def merged(entries: Sequence[Entry]) -> Entry:
    """The last of them, with the centre, reach, times and count of them all."""
    if len(entries) == 1:
        return entries[0]
    x, y, z = (
        math.fsum(axis) / len(entries) for axis in zip(*(e.point for e in entries), strict=True)
    )
    return max(reversed(entries), key=lambda entry: entry.until)._replace(
        time=min(entry.time for entry in entries),
        x=x,
        y=y,
        z=z,
        radius=max(math.dist((x, y, z), entry.point) for entry in entries),
        size=sum(entry.size for entry in entries),
    )


def _is_name(word: str) -> bool:
    """P1012 is, and 72C is not."""
    return word[0].isalpha()


def _extremes(statements: list[Entry]) -> set[Entry]:
    """Of several that differ only in their numbers, those with the lowest and the highest."""
    patterns: dict[object, list[tuple[list[float], Entry]]] = {}
    for statement in statements:
        numbers = list(map(float, _NUMBER.findall(statement.text)))
        pattern = (statement.layer, *_NUMBER.split(statement.text))
        patterns.setdefault(pattern, []).append((numbers, statement))
    found = set()
    for alike in patterns.values():
        for column in zip(*(numbers for numbers, _ in alike), strict=True):
            if min(column) < max(column):
                found |= {alike[column.index(pick(column))][1] for pick in (min, max)}
    return found
