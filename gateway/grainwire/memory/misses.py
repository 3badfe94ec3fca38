"""How a text falls short of what was asked for.

Vectors cannot tell: MiniLM puts "green" as close to "red" as "mug" is to "cup". So words decide.

Another colour, number, letter, side, size, material or state, by a short list of English words, is
said `instead`. Such a place is left out when a better one is known, and such entities are never
merged. A synonym is only `missing`, and so is another kind of thing, such as a bowl for a cup. A
place that has every word comes before both, even where the latest is asked for.
"""

import re
from functools import lru_cache
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple

from .questions import words_among
from .wording import COMMON_WORDS, MAX_WORDS, is_form_of

# A thing is only one of each line. Words joined by / mean the same.
_CONTRASTS = (
    "red/crimson/scarlet orange yellow green blue/navy purple/violet pink brown black white"
    " grey/gray silver gold/golden beige",
    "left/leftmost right/rightmost middle/centre/center",
    "front back/rear",
    "top/upper bottom/lower",
    "north/northern south/southern east/eastern west/western",
    "big/large/huge small/little/tiny",
    "open closed/shut",
    "full empty",
    "wooden/wood metal/steel plastic cardboard/paper",
)
_NUMBERS = (
    "zero one/first two/second three/third four/fourth five/fifth six/sixth seven/seventh"
    " eight/eighth nine/ninth ten/tenth eleven twelve"
)
_LABEL = "label"  # the contrast of numbers and letters, such as those of "rack 3" and "dock B"
_MEANINGS = {
    word: (line, same) for line in _CONTRASTS for same in line.split() for word in same.split("/")
} | {w: (_LABEL, str(n)) for n, same in enumerate(_NUMBERS.split()) for w in same.split("/")}
_BETWEEN_THINGS = COMMON_WORDS | frozenset(
    """above against along behind below beneath beside between inside near next opposite outside
    over past under""".split()  # noqa: SIM905
)
# A date, a time of day and a gist's "(3x)" are one token each, and so no labels.
_TOKEN = re.compile(r"\d{4}-\d\d-\d\d|\d\d?(?::\d\d)+|\(\d+x\)|[^\W_]+|[,.;:!?|]")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)$")
_REACH = 8  # words between a quality and the thing that has it
_MOST_SAID = 4  # words in a sentence about a miss
_QUOTED = 80  # characters


class Miss(NamedTuple):
    missing: tuple[str, ...]  # words of the question that the text does not say of the thing
    instead: tuple[str, ...]  # what it says against them, such as another colour

    def in_words(self, text: str) -> str:
        missing, instead = (", ".join(f'"{w}"' for w in words[:_MOST_SAID]) for words in self)
        start = text.lower().find(self.instead[0]) - _QUOTED // 2 if self.instead else 0
        start = max(0, min(start, len(text) - _QUOTED))
        quoted = "…" * (start > 0) + text[start:][:_QUOTED] + "…" * (start + _QUOTED < len(text))
        says = f"says {instead} and " if instead else ""
        return f'Near miss: matched "{quoted}", which {says}lacks {missing}'

    def as_data(self, text: str) -> dict[str, Any]:
        return {"matched": text, "missing": list(self.missing), "instead": list(self.instead)}


class _Quality(NamedTuple):
    word: str
    contrast: str
    meaning: str
    things: list[str]  # the words that it may describe, the likeliest first

    def describes(self, thing: str) -> bool:
        return any(is_form_of(thing, own) for own in self.things)


def miss_of(subject: str, words: tuple[str, ...], text: str) -> Miss | None:
    """`words` are those of the subject that the text may lack."""
    found = words_among(words, text)
    missing = [word for word in words if word not in found]
    instead = []
    for asked in _qualities(subject)[:MAX_WORDS]:
        said = [quality for quality in _qualities(text) if quality.contrast == asked.contrast]
        # A cup on a green table is no green cup. A text with no cup may have another word for it.
        things = [thing for thing in asked.things if words_among((thing,), text)]
        things = things[:1] if asked.contrast == _LABEL else things
        is_code = not (asked.word.isalpha() or asked.word.isdigit())  # P1012 is itself anywhere
        if things and not (is_code and any(q.word == asked.word for q in said)):
            said = [quality for quality in said if any(map(quality.describes, things))]
        missing = [word for word in missing if word != asked.word]
        if all(quality.meaning != asked.meaning for quality in said):
            missing.insert(0, asked.word)
            instead += [quality.word for quality in said]
    return Miss(tuple(missing), tuple(dict.fromkeys(instead))) if missing else None


def are_at_odds(one: str, other: str) -> bool:
    return bool((miss := miss_of(one, (), other)) and miss.instead)


@lru_cache(maxsize=1024)
def _qualities(text: str) -> list[_Quality]:
    tokens = _TOKEN.findall(text)
    words = [token.lower() for token in tokens]
    meanings = [
        _meaning(token, before) for token, before in zip(tokens, [".", *words], strict=False)
    ]

    def is_thing(at: int) -> bool:
        return not meanings[at] and words[at].isalnum() and words[at] not in _BETWEEN_THINGS

    found = []
    for at, meaning in enumerate(meanings):
        if meaning:
            ahead, behind = range(len(words))[at + 1 :][:_REACH], range(at)[::-1][:_REACH]
            rest = dropwhile(lambda n: meanings[n] or words[n] == "and", ahead)
            after = list(takewhile(is_thing, rest))
            before = list(filter(is_thing, takewhile(lambda n: words[n] not in ".;!?|", behind)))
            if meaning[0] == _LABEL and at - 1 in before:  # "rack 3", or "holds 3 boxes"
                things = [at - 1, *after[:1]]
            else:  # "a green coffee cup", or "the cup is green"
                things = after[::-1] or before[::-1]
            found.append(_Quality(words[at], *meaning, [words[n] for n in things]))
    return found


def _meaning(token: str, before: str) -> tuple[str, str] | None:
    word = token.lower()
    if word.isascii() and not word.isalpha() and word.isalnum():
        return _LABEL, _ORDINAL.sub("", word).lstrip("0") or "0"
    is_letter = len(token) == 1 and token.isupper() and token != "I" and before.isalpha()
    return (_LABEL, word) if is_letter else _MEANINGS.get(word)
