"""What a question asks for, and the words that it is searched by, in any script.

English words are matched by their stems, and other languages have none. In Chinese, Japanese,
Korean, Thai, Lao, Khmer and Burmese, each two neighbouring letters count as a word, and so does
each Chinese character. Words such as "where" and "is" are left out.
"""

# ruff: noqa: RUF003 (letters of other scripts are meant)

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ..store.memory.entries import searched_text, words_in
from ..store.words import HAN, HANGUL, HIRAGANA, KATAKANA, folded, is_unspaced, runs_in
from .wording import LONGEST_WORD, MAX_WORDS, is_form_of, uncommon_words

# What a question has beside its subject, in languages other than English. None is an English word.
_ASKING = frozenset(
    folded(
        """где куда когда что кто какой находится находятся лежит стоит был была было есть ты вы я
        видел видела найди мой моя мои в на у и с де знаходиться є
        πού πότε τι είναι βρίσκεται ήταν είδες ο η το οι τα τον την στο στη στην και μου
        أين متى ما ماذا هل هو هي يوجد توجد في من کجاست کجا است איפה היכן מתי מה נמצא נמצאת את של
        कहाँ कहां किधर कब क्या है हैं था थी का की के में पर मेरा मेरी কোথায় আছে எங்கே உள்ளது
        nerede nerde nerededir wo ist sind der das où est sont le dónde está están gdzie"""
    ).split()
)
# These would be other words without their marks.
_ASKING_VIETNAMESE = frozenset("ở đâu nằm là cái của tôi có không".split())  # noqa: SIM905
# The same where no spaces set them apart: in Chinese, Japanese, Korean, Thai, Lao, Khmer, Burmese.
_ASKING_UNSPACED = re.compile(
    "[放位]?在?哪[里裡儿兒个個边邊]?|在?(?:什[么麼]|何)(?:地方|时候|時候|处|處)|什[么麼]|[请請][问問]"
    "|告[诉訴]我|[帮幫]我|找(?:到|一下)?|看[到见見][过過]?|有[没沒]有|的位置|[的在是了吗嗎呢我你]"
    f"|の場所|(?:[はがをのに]?(?:どこ|どちら|いつ|なに|何処|何|教え|探し|見つけ|見まし)|あります|です)[{HIRAGANA}]*"
    f"|(?<=[{HAN}{KATAKANA}])[{HIRAGANA}](?![{HIRAGANA}])"
    f"|(?:어디|어딨|무엇|뭐|언제|있|찾아|알려|봤)[{HANGUL}]*|(?<=[{HANGUL}])(?:에서|[은는이가을를의에])\\b"
    "|อยู่|(?:ที่|ตรง)?ไหน|อะไร|ครับ|ค่ะ|ຢູ່|ໃສ|នៅ|ឯណា|ဘယ်မှာ|ရှိ|လဲ"
)
_IS_LABEL = re.compile("[A-Z]+|[А-ЯΑ-Ω]")  # the WO of "WO 17", and the В of "стеллаж В"
_IS_HAN = re.compile(f"[{HAN}]")
_LETTER = re.compile(r".(?:[ﾞﾟ]|\W)*")  # with its marks

_SEEING = "saw|seen?|spot(?:ted)?|(?:notice|observe)d?|detect(?:ed)?|find|found|put|leave"
_POSITION = "(?:location|position|place|coordinates|sighting)s?"
# Not the "last" of "the last rack" or "last week".
_LATEST = re.compile(
    rf"\b(?:(?:last|latest|most recent(?:ly)?) (?:{_SEEING}|time|(?:known )?{_POSITION})"
    r"|latest|newest|most recent(?:ly)?|currently|(?:right )?now(?=\W*$)|(?<=\w )last(?=\W*$)"
    r"|zuletzt|por última vez|(?:pour )?la dernière fois|(?:в )?последний раз)\b"
    "|最[后後](?:一次|に)|上次|마지막으로",
    re.IGNORECASE,
)
_FINDING = re.compile(
    rf"^(?:please )?(?:find|locate|show)\b"
    rf"|\b(?:(?:I|you|we) (?:{_SEEING})|located|{_POSITION} of)\b",
    re.IGNORECASE,
)
_MEASURING = ("reading", "value", "measured", "recorded")
_EXTREMES = {
    "max": re.compile(r"\b(?:highest|greatest|strongest|peak|max|maximum)\b", re.IGNORECASE),
    "min": re.compile(r"\b(?:lowest|weakest|min|minimum)\b", re.IGNORECASE),
}


class Question(NamedTuple):
    subject: str  # without the words that only ask
    wants_latest: bool


def question_in(text: str) -> Question:
    subject, marks = _LATEST.subn(" ", text)
    subject = _FINDING.sub(" ", subject)
    return Question(subject if uncommon_words(subject) else text, marks > 0)


def extreme_in(text: str) -> tuple[str, tuple[str, ...]] | None:
    """For "where was the force highest?", `max` and the words that may name a sensor."""
    for end, pattern in _EXTREMES.items():
        if pattern.search(text):
            words = search_words(pattern.sub(" ", text))
            return end, tuple(word for word in words if word not in _MEASURING)
    return None


def search_words(question: str) -> tuple[str, ...]:
    """Where no spaces say what the words are, each two neighbouring letters count as one."""
    question = unicodedata.normalize("NFC", question)
    subject = _ASKING_UNSPACED.sub(" ", question)
    uncommon = set(uncommon_words(searched_text(subject)))
    runs = [
        run
        for run in runs_in(subject)
        if (not run.isascii() or run.lower() in uncommon)
        and (_IS_LABEL.fullmatch(run) or folded(run) not in _ASKING)
        and run.lower() not in _ASKING_VIETNAMESE
    ]
    words = dict.fromkeys(word for run in runs or runs_in(question) for word in _parts(run))
    return tuple(w for w in words if len(w) < LONGEST_WORD and words_in(w))[:MAX_WORDS]


def words_among(words: tuple[str, ...], text: str) -> set[str]:
    """Those of a question's words that a text has, with any ending."""
    whole, own = _folded_runs(text)
    starts = {run[:3] for run in own}

    def has(word: str) -> bool:
        if is_unspaced(word):
            return word in whole
        return word[:3] in starts and any(is_form_of(word, run) for run in own)

    return {word for word in words if has(folded(word))}


@lru_cache(maxsize=4096)
def _folded_runs(text: str) -> tuple[str, list[str]]:
    return folded(text), runs_in(folded(text))


def _parts(run: str) -> list[str]:
    if not is_unspaced(run):
        return [run.lower() if run.isascii() else run]
    letters = _LETTER.findall(run)
    pairs = list(map("".join, pairwise(letters)))
    return letters + pairs if _IS_HAN.match(run) or not pairs else pairs  # Han has meaning singly
