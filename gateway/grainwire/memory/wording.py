"""The memory's words: those that tell a text from others, and how an answer words a time."""

import re
import time

from ..store.memory.entries import words_in

MAX_WORDS = 32
LONGEST_WORD = 100
# The A of "rack A", and the IT of "IT room".
_LABEL = re.compile(r"(?<=\w )[A-HJ-Z]\b|\b[A-Z]{2,}\b|(?<=\w )[a-z](?=\W{0,3}$)")
COMMON_WORDS = frozenset(
    """a about all also am an and any are as at be been being but by can could d did do does
    for from had has have he her hers him his how i if in into is it its ll m me my of on or
    our re s see seen she should so some t than that the their them then there these they
    this those to us ve was we were what when where which who whom whose why will with would
    you your""".split()  # noqa: SIM905
)


def uncommon_words(text: str) -> list[str]:
    """In order, with repeats."""
    labels = () if text.isupper() and len(text) > 12 else words_in(" ".join(_LABEL.findall(text)))
    return [word for word in words_in(text) if word not in COMMON_WORDS or word in labels]


def telling_words(text: str) -> tuple[str, ...]:
    """What to search by. A text of common words alone is taken whole."""
    words = dict.fromkeys(uncommon_words(text) or words_in(text))
    return tuple(word for word in words if len(word) < LONGEST_WORD)[:MAX_WORDS]


def is_form_of(word: str, other: str) -> bool:
    """Whether they differ only by an ending."""
    if word == other or word[:3] != other[:3]:
        return word == other
    short, long = sorted((word, other), key=len)
    shared = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if shared < 5:
        return long[shared:] in ("s", "es", "ed", "ing") and short[shared:] in ("", "e")
    return len(long) - shared <= 3 and not long[shared:].isdigit()


def shown(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(min(max(moment, 0), 2**33)))


def ago(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0):.0f}s ago"
    return f"{seconds / 60:.0f}min ago" if seconds < 3600 else f"{seconds / 3600:.1f}h ago"
