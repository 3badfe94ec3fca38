"""What a memory asks of a language model. `grainwire.consolidation` is the public face."""

import json
import logging
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

from ...oms.errors import GrainwireError, brief

PROMPT_CHARACTERS = 6000  # of observations in one request: within a context of 4,096 tokens
MOST_CHARACTERS = 4000  # of an answer that is kept
MOST_ENTITIES = 150  # from one request

_SUMMARIZE = (
    "Summarize the notes above in a few plain sentences. Keep names, places, times, numbers and "
    "anything unusual. Use only facts from the notes."
)
_SYNTHESIZE = _SUMMARIZE + " Each note starts with the sense that it came from, in brackets."
_ENTITIES = (
    "List the objects, people and landmarks that the lines below name, each once. Answer with a "
    'JSON array and nothing else. Each item has "name", "entity_type" (one word), "confidence" '
    '(0 to 1) and "observation_index" (the number of the line that names it).'
)
_THINK = "think|thinking|thought"
# A server may have put the opening tag in the prompt, so only the closing one is looked for.
_THOUGHTS = re.compile(rf"\A.*(?:</(?:{_THINK})>|\[/THINK\])", re.DOTALL)
_STILL_THINKING = re.compile(rf"\s*(?:<(?:{_THINK})>|\[THINK\])")
_AT_LIMIT = ("length", "max_tokens", "model_length")  # why an answer ended, in servers' words
_JSON_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"')

_log = logging.getLogger(__name__)


class ModelError(GrainwireError):
    """A model failed, was too slow, or gave a useless answer."""


class CutOffError(ModelError):
    """An answer reached its token limit, which a reasoning model's thinking counts towards."""

    def __init__(self, limit: str) -> None:
        super().__init__(f"the model's answer was cut off by its token limit: raise {limit}")


@runtime_checkable
class LLMClient(Protocol):
    """What a language model must offer the memory."""

    def summarize(self, texts: list[str]) -> str:
        """Return one summary of the texts."""

    def synthesize(self, layer_texts: dict[str, list[str]]) -> str:
        """Return one summary of several layers."""

    def extract_entities(self, texts: list[str]) -> list[dict[str, Any]]:
        """List the things that the texts name.

        Each is a dict of `name`, `entity_type` and `confidence`, and may have `observation_index`.
        """


class PromptedClient(ABC):
    """An `LLMClient` made of one call that answers a prompt."""

    _limit: str  # the token limit, as the user knows it

    @abstractmethod
    def _complete(self, prompt: str) -> str:
        """By way of `_answer`."""

    def _answer(self, text: object, finish_reason: object) -> str:
        """Without what a reasoning model wrote for itself."""
        answer = _THOUGHTS.sub("", text) if isinstance(text, str) else None
        if str(finish_reason).lower() in _AT_LIMIT or _STILL_THINKING.match(answer or ""):
            raise CutOffError(self._limit)
        if answer is None or finish_reason == "content_filter":
            why = f", and ended with {brief(finish_reason)}" if finish_reason else ""
            raise ModelError(f"the language model gave no text{why}")
        return answer.strip()

    def summarize(self, texts: list[str]) -> str:
        """Return one summary. More than one request holds is summarised in parts."""
        return self._condense(_SUMMARIZE, texts)

    def synthesize(self, layer_texts: dict[str, list[str]]) -> str:
        """Return one summary of several layers."""
        lines = [f"[{layer}] {text}" for layer, texts in layer_texts.items() for text in texts]
        return self._condense(_SYNTHESIZE, lines)

    def extract_entities(self, texts: list[str]) -> list[dict[str, Any]]:
        """List the things that the texts name.

        `observation_index` counts from 0 in `texts`, and is there when the model gave one.
        """
        entities: list[dict[str, Any]] = []
        first = 0
        for lines in _pages(texts):
            numbered = "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))
            if not (answer := self._complete(f"{_ENTITIES}\n\n{numbered}")):
                raise ModelError(f"the language model gave an empty answer: check {self._limit}")
            found = _entities(answer, range(first, first + len(lines)))
            first += len(lines)
            if _is_unfinished(answer):  # and nobody said so
                if not any(entity.get("observation_index") == first - 1 for entity in found):
                    raise CutOffError(self._limit)
                _log.warning("%s; it had reached the last text", CutOffError(self._limit))
            entities += found[:MOST_ENTITIES]
        return entities

    def _condense(self, task: str, texts: list[str]) -> str:
        """What does not fit one request is summarised in parts, and then the parts are."""
        parts = []
        for lines in _pages(list(dict.fromkeys(texts))):
            notes = "\n- ".join(["Notes:", *lines])
            answer = self._complete(f"{notes}\n\n{task}")
            if not answer:
                raise ModelError("the language model gave an empty summary")
            parts.append(answer[:MOST_CHARACTERS])
        return self._condense(_SUMMARIZE, parts) if len(parts) > 1 else "".join(parts)


class InferenceLLMClient(PromptedClient):
    """Your own function as a language model.

    It is given a dict of `query` (chat messages), `temperature`, `max_new_tokens` and `stream`, and
    returns one whose `output` is the text. It may add the model's `finish_reason`. A reasoning
    model's thinking counts towards `max_new_tokens`, so give it some thousands.
    """

    def __init__(
        self,
        inference_fn: Callable[[dict[str, Any]], Mapping[str, Any] | None],
        temperature: float = 0.3,
        max_new_tokens: int = 500,
    ) -> None:
        self._infer = inference_fn
        self._settings = {"temperature": temperature, "max_new_tokens": max_new_tokens}
        self._limit = f"max_new_tokens, which is {max_new_tokens}"

    def _complete(self, prompt: str) -> str:
        query = [{"role": "user", "content": prompt}]
        result = self._infer({"query": query, **self._settings, "stream": False})
        if not isinstance(result, Mapping) or "output" not in result:
            raise ModelError("the inference function gave no text under 'output'")
        return self._answer(result["output"], result.get("finish_reason"))


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The whole JSON objects in a model's prose, fenced code or cut-off array."""
    decoder, end = json.JSONDecoder(), 0
    text = text[: MOST_CHARACTERS * 4]
    while (start := text.find("{", end)) >= 0:
        try:
            found, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
        else:
            yield found


def _pages(texts: list[str]) -> Iterator[list[str]]:
    """The texts as single lines, in groups that fit a request. A full group has at least three."""
    page: list[str] = []
    size = 0
    for text in texts:
        line = " ".join(text.split())[: PROMPT_CHARACTERS // 3 - 6]
        if size + len(line) + 6 > PROMPT_CHARACTERS:
            yield page
            page, size = [], 0
        page.append(line)
        size += len(line) + 6
    if page:
        yield page


def _is_unfinished(answer: str) -> bool:
    """Whether its JSON opens more than it closes."""
    bare = _JSON_TEXT.sub("", answer)
    return bare.count("[") + bare.count("{") > bare.count("]") + bare.count("}")


def _entities(answer: str, indexes: range) -> list[dict[str, Any]]:
    entities = []
    for found in json_objects(answer):
        # Some models wrap the array, as in {"entities": [...]}.
        wrapped = [item for value in found.values() if isinstance(value, list) for item in value]
        for item in [found] if "name" in found else wrapped:
            if isinstance(item, dict) and isinstance(item.get("name"), str):
                entities.append(_entity(item, indexes))
    return [entity for entity in entities if entity["name"]]


def _entity(item: dict[str, Any], indexes: range) -> dict[str, Any]:
    kind, line = item.get("entity_type", item.get("type")), _number(item.get("observation_index"))
    confidence = _number(item.get("confidence"))
    entity = {
        "name": " ".join(item["name"].split())[:200],
        "entity_type": kind.strip()[:50] or None if isinstance(kind, str) else None,
        "confidence": 1.0 if confidence is None else min(1.0, max(0.0, confidence)),
    }
    if line is not None and 1 <= line <= len(indexes):
        entity["observation_index"] = indexes[int(line) - 1]
    return entity


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
