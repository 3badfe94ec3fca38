"""One question's matches: which are of the thing asked for, which only like it, which the last."""

import math
from dataclasses import replace

from ..store.memory.entries import OBSERVATION, Entry
from ..store.memory.index import Match, Query, Wanted
from ..store.memory.scoring import EVERY_WORD
from .misses import Miss, miss_of
from .questions import question_in, search_words
from .view import Look

POOL = 50  # matches that are weighed at a time
_MOST_WORDS = 0.501  # as a coverage
_RIVAL = 0.8  # of the best score, for evidence to count at all
_AT_ODDS = 0.15  # off the score, so that a green mug is a better green cup than a red cup is
_MOMENT_S = 1e-6


class Search:
    def __init__(self, look: Look, text: str, latest: bool | None) -> None:
        """Unless `latest` says, the wording tells whether the last sighting is wanted."""
        self.look = look
        self.subject, is_worded_so = question_in(text)
        self.latest = is_worded_so if latest is None else latest
        self.query = look.query(self.subject)
        self._misses: dict[str, Miss | None] = {}

    def miss(self, match: Match) -> Miss | None:
        if (text := match.entry.text) not in self._misses:
            # The index knows more forms of a word, and a sensor's other names.
            words = () if match.coverage > EVERY_WORD else self.query.words
            self._misses[text] = miss_of(self.subject, words, text)
        return self._misses[text]

    def rank(self, match: Match) -> tuple[bool, float]:
        """The best has the lowest."""
        miss = self.miss(match)
        return bool(miss), _AT_ODDS * bool(miss and miss.instead) - self.look.standing(match)

    def pool(self, wanted: Wanted, count: int, echoes: bool = False) -> list[Match]:
        """Many short near misses may outscore a long text with every word, which is then added."""
        count = max(count, POOL)
        found = self.look.ranked(self.query, wanted, count, echoes)
        if len(found) == count and any(match.coverage <= EVERY_WORD for match in found):
            whole = self.query._replace(needs_every_word=True)
            found += self.look.ranked(whole, wanted, count, echoes)
        return _distinct(found)

    def telling(self, matches: list[Match]) -> list[Match]:
        """Those that have a place and are close enough to be an answer, best first."""
        return sorted((m for m in matches if m.entry.frame and self._is_close(m)), key=self.rank)

    def rivals(self, match: Match, best: Match) -> bool:
        """With all that was asked for; or about as good as the best, overall or in meaning."""
        miss, least_miss = self.miss(match), self.miss(best)
        if miss is None:
            return True
        if miss.instead and not (least_miss and least_miss.instead):
            return False
        is_as_similar = (match.similarity or 0) >= _RIVAL * (best.similarity or math.inf) > 0
        return match.score >= _RIVAL * best.score or is_as_similar

    def latest_like(
        self, lead: Match, wanted: Wanted, count: int, echoes: bool = False
    ) -> list[Match]:
        """The last sightings of what the lead shows, newest first, however low they score.

        Each round searches only what is newer than those in hand.
        """
        found, asked = [lead], count + POOL
        while True:
            if len(found) == count:
                wanted = replace(wanted, after=found[-1].entry.until + _MOMENT_S)
            matches = self.pool(wanted, asked, echoes)
            # Asked for a mug, it found "cup": so any text with that word counts.
            if self.miss(lead):
                same = Query(search_words(lead.entry.text), needs_every_word=True)
                others = self.look.ranked(same, wanted, asked, echoes)
                matches += [lead._replace(entry=other.entry) for other in others]
            alike = [match for match in matches if self._is_like(match, lead)]
            newest = _newest_first(found + alike)[:count]
            if newest == found:
                return found
            found, asked = newest, 2 * asked

    def in_order(
        self, matches: list[Match], wanted: Wanted, count: int, echoes: bool = False
    ) -> list[Match]:
        """Where the latest is wanted, the thing's last sightings come before all the rest."""
        if not (self.latest and matches):
            return matches
        pool = matches + self.pool(wanted, count, echoes)
        if not (lead := min(filter(self._is_close, pool), key=self.rank, default=None)):
            return matches
        alike = [match for match in matches if self._is_like(match, lead)]  # sensors too
        alike += self.latest_like(lead, wanted, count, echoes)
        return _distinct(_newest_first(alike) + matches)[:count]

    def _is_close(self, match: Match) -> bool:
        if match.coverage > _MOST_WORDS or match.similarity is None:
            return match.coverage > _MOST_WORDS
        least = self.look.config.min_similarity
        return match.similarity >= (self.look.view.embedder.threshold if least is None else least)

    def _is_like(self, match: Match, lead: Match) -> bool:
        return (
            bool(match.entry.frame or not lead.entry.frame)
            and self._is_close(match)
            and self.miss(match) == self.miss(lead)
            and self.rivals(match, lead)
        )


def _distinct(matches: list[Match]) -> list[Match]:
    """The first of each entry."""
    found: dict[Entry, Match] = {}
    for match in matches:
        found.setdefault(match.entry, match)
    return list(found.values())


def _newest_first(matches: list[Match]) -> list[Match]:
    """An observation comes before the entity that it moved, whose position is a mean."""
    return sorted(_distinct(matches), key=lambda m: (-m.entry.until, m.entry.kind != OBSERVATION))
