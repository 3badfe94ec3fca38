"""How long a sensor was in each state. Time of which nothing is known is in no state."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import compress, pairwise
from operator import eq, sub
from statistics import median_low
from typing import NamedTuple

from .sensor import number
from .tally import Column

_PAUSES_OF_PATIENCE = 3  # a sensor that reports regularly is silent after so many
_JITTER_MS = 1000


class Spell(NamedTuple):
    since: int
    until: int
    state: str
    is_change: bool  # from another state, at its start


@lru_cache(maxsize=1024)
def state_of(text: str) -> str:
    """1.0 is 1."""
    value = number(text)
    return str(int(value)) if value is not None and value.is_integer() else text


def usual_pause_ms(columns: Iterable[Column]) -> int | None:
    """Of a sensor that repeats its state. None for one that reports only its changes."""
    repeats: list[int] = []
    pairs = 0
    for times, texts, *_ in columns:
        repeats += compress(map(sub, times[1:], times), map(eq, texts, texts[1:]))
        pairs += max(0, len(times) - 1)
    return median_low(repeats) if repeats and 2 * len(repeats) >= pairs else None


def spells(
    columns: Iterable[Column], pause_ms: int | None, heard_ms: Callable[[bytes], int]
) -> Iterator[Spell]:
    """The columns are in order. `heard_ms` gives the time up to which a boot is known to have run.

    A regular report holds until the next, or for one pause if that does not come. A report of a
    change holds for as long as its board runs.
    """
    patience = pause_ms and _PAUSES_OF_PATIENCE * pause_ms + _JITTER_MS
    spell: Spell | None = None  # it ends at its last reading so far
    boot = b""

    def ended(last: Spell, next_ms: int | None, runs_on: bool) -> Spell:
        if pause_ms and patience:
            is_kept_up = next_ms is not None and next_ms - last.until <= patience
            until = next_ms if is_kept_up else last.until + pause_ms
        else:
            until = next_ms if runs_on else max(last.until, heard_ms(boot))
        assert until is not None
        return last._replace(until=until if next_ms is None else min(until, next_ms))

    for column in filter(lambda column: column.times, columns):
        times, states = column.times, list(map(state_of, column.texts))
        breaks = [
            at
            for at in range(1, len(times))
            if states[at] != states[at - 1] or (patience and times[at] - times[at - 1] > patience)
        ]
        for start, end in pairwise([0, *breaks, len(times)]):
            if spell:
                yield ended(spell, times[start], start > 0 or column.boot == boot)
            is_change = spell is not None and spell.state != states[start]
            spell, boot = Spell(times[start], times[end - 1], states[start], is_change), column.boot
    if spell:
        yield ended(spell, None, False)
