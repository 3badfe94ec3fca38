"""How near an answer is to the right one: from 0 to 1 by tokens, from 1 to 5 by a judge."""

import math
import re
import string
from collections import Counter
from statistics import fmean
from typing import Any

from grainwire.consolidation import ModelError
from grainwire.memory.models.language import json_objects
from grainwire.memory.models.served import ChatClient

_ARTICLES = ("a", "an", "the")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ABSTAINS = re.compile(r"no information|not mentioned", re.IGNORECASE)
_MARKS = (1, 2, 3, 4, 5)
_MARK = {"type": "object", "properties": {"mark": {"enum": _MARKS}}, "required": ["mark"]}
_JUDGE = """Mark a robot's answer against the right one, from 1 (wrong, or no answer) to 5 (says
the same). The wording does not matter, and coordinates within a metre or two agree.
Question: {question}
Right answer: {right}
Robot's answer: {answer}
Reply with JSON: {{"mark": the number}}"""


def _overlap(answer: str, right: str) -> tuple[int, int, int]:
    """How many tokens they share, and how many each has, without case, punctuation or articles."""
    said, wanted = (
        Counter(w for w in text.lower().translate(_NO_PUNCTUATION).split() if w not in _ARTICLES)
        for text in (answer, right)
    )
    return (said & wanted).total(), said.total(), wanted.total()


def token_f1(answer: str, right: str) -> float:
    shared, said, wanted = _overlap(answer, right)
    return 2 * shared / (said + wanted) if shared else 0.0


def bleu_1(answer: str, right: str) -> float:
    """The share of the answer's tokens that are right, with a penalty for being too short."""
    shared, said, wanted = _overlap(answer, right)
    return shared / said * math.exp(min(0.0, 1 - wanted / said)) if shared else 0.0


def by_tokens(answer: str, right: str | None) -> dict[str, float]:
    """Where there is no right answer, the only good one is to say so."""
    if right is None:
        return {"abstained": float(bool(_ABSTAINS.search(answer)))}
    return {"f1": token_f1(answer, right), "bleu_1": bleu_1(answer, right)}


def judged(judge: ChatClient, question: str, answer: str, right: str) -> int:
    """A model's mark, from 1 to 5."""
    if not answer:
        return 1
    prompt = _JUDGE.format(question=question, right=right, answer=answer)
    reply = judge.chat([{"role": "user", "content": prompt}], _MARK)
    mark = str(next(json_objects(reply), {}).get("mark", reply))
    if mark not in map(str, _MARKS):
        raise ModelError(f"the judge gave no mark from 1 to 5: {reply[:80]!r}")
    return int(mark)


def means(records: list[dict[str, Any]]) -> dict[str, float]:
    """Each score's mean over the questions that have it."""
    scores = [record["scores"] for record in records]
    names = dict.fromkeys(name for found in scores for name in found)
    return {name: fmean(found[name] for found in scores if name in found) for name in names}
