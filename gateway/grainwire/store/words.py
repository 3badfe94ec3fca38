"""What a word is in any script, and when two spellings are the same word.

The full-text indexes only know Latin letters well. They split a word at a vowel sign, take a whole
Chinese clause for one word, and do not know that ß is ss. Their contents are a stored format, so
searches make up for that with what is here.
"""

import re
import unicodedata
from collections.abc import Iterable
from itertools import filterfalse

# Each is the inside of a character class, for Python, SQLite's GLOB and PostgreSQL alike.
HAN = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
HIRAGANA = "\u3041-\u3096"
KATAKANA = "\u30a1-\u30fa\u30fc\uff66-\uff9f"
HANGUL = "\uac00-\ud7a3"  # it has spaces, but particles are joined to its words
_SOUTHEAST_ASIAN = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
_UNSPACED = (HAN, HIRAGANA, KATAKANA, HANGUL, _SOUTHEAST_ASIAN)
# A text with one of these is read through, since an index may miss its words.
POORLY_INDEXED = (
    "µßẞıđĐ\u01e0-\u01ff\u0300-\u1dff\u1f00-\u1fff\u3040-\ud7ff\uf900-\ufdff\ufe70-\uffdc"
    "\U00020000-\U0003ffff"
)

# Accents, the points of Hebrew, and the vowels and stretching of Arabic, which writers leave out.
_OPTIONAL = "\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
_SIGNS = "\u0900-\u0963\u0966-\u0dff\u0f71-\u0fbc"  # the scripts of India and Tibet
_OPTIONAL_MARK = re.compile(f"[{_OPTIONAL}](?<!и\u0306)")  # й is a letter of its own
_WIDE_OR_SHAPED = re.compile("[\ufb00-\uffef]+")
_IS_UNSPACED = re.compile(f"[{''.join(_UNSPACED)}]")
_RUN = re.compile(
    "|".join(f"[{script}]+" for script in _UNSPACED)
    + rf"|(?:[^\W_{''.join(_UNSPACED)}]|[{_OPTIONAL}{_SIGNS}])+"
)


def folded(text: str) -> str:
    """Without case, width, or the marks that make no other word. Those of kana and Thai do."""
    if text.isascii():
        return text.lower()
    text = _WIDE_OR_SHAPED.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    text = _OPTIONAL_MARK.sub("", unicodedata.normalize("NFD", text).casefold())
    return unicodedata.normalize("NFC", text.replace("ı", "i").replace("đ", "d"))


def unmarked(text: str) -> str:
    """In letters alone: a Korean syllable is its two or three, and ポ is ホ."""
    return "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFD", text)))


def runs_in(text: str) -> list[str]:
    """Its words; and where a script has no spaces, each stretch of that script."""
    return _RUN.findall(text)


def is_unspaced(run: str) -> bool:
    return bool(_IS_UNSPACED.match(run))


def runs_among(runs: Iterable[str], text: str) -> set[str]:
    """Those of these folded runs that the text has. An unspaced one may stand anywhere in it."""
    own = set(runs_in(text := folded(text)))
    return {run for run in runs if run in own or (is_unspaced(run) and run in text)}
