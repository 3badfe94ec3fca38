"""A clock, models and a warehouse for tests of the memory."""

import random
import zlib

import numpy as np

from grainwire import SpatioTemporalMemory, SpatioTemporalMemoryConfig
from grainwire.store.memory.entries import words_in

START = 1_768_471_200.0  # 2026-01-15 10:00:00 UTC
SYNONYMS = {"sofa": "couch", "settee": "couch", "puddle": "spill"}


class Clock:
    def __init__(self, now=START):
        self.now = now

    def __call__(self):
        return self.now


class WordEmbedder:
    """A text's vector is the sum of a random one for each word."""

    def __init__(self, dim=128, seed=0):
        self.dim, self.seed = dim, seed
        self.texts = []
        self.fails = lambda text: False

    def embed(self, texts):
        if any(map(self.fails, texts)):
            raise TimeoutError("no answer")
        self.texts += texts
        return np.array([sum(map(self._word, words_in(text) or ["?"])) for text in texts])

    def _word(self, word):
        seed = zlib.crc32(SYNONYMS.get(word, word).encode())
        return np.random.default_rng([seed, self.seed]).normal(size=self.dim)


class Spotter:
    """A language model that knows a few things by name."""

    def __init__(self, *names):
        self.names = names
        self.down = False
        self.asked = []

    def summarize(self, texts):
        return self._answer(f"{len(texts)} routine notes")

    def synthesize(self, layer_texts):
        return self._answer(f"notes from {' and '.join(sorted(layer_texts))}")

    def extract_entities(self, texts):
        found = [name for name in self.names if any(name in text.lower() for text in texts)]
        entities = self._answer(
            [{"name": n, "entity_type": "thing", "confidence": 0.9} for n in found]
        )
        self.asked += texts
        return entities

    def _answer(self, answer):
        if self.down:
            raise ConnectionError("refused")
        return answer


def memory_at(path, clock=None, embedder=None, llm=None, **settings):
    config = SpatioTemporalMemoryConfig(db_path=str(path), **settings)
    return SpatioTemporalMemory(
        config=config,
        embedding_provider=embedder,
        llm_client=llm,
        get_current_time=clock or Clock(),
    )


def patrol(memory, clock, events=(), seed=0):
    """A lap of 120 steps round a 40 by 20 m floor. `events` maps a step to what is seen there."""
    chance, events, seen = random.Random(seed), dict(events), {}
    memory.start_episode("patrol")
    for step in range(120):
        clock.now += 2
        side, along = divmod(step, 60)
        x, y = min(along, 40), max(along - 40, 0)
        x, y = (40 - x, 20 - y) if side else (x, y)
        goods = chance.choice(["boxes", "pallets", "crates", "drums"])
        state = chance.choice(["full", "half empty", "tidy"])
        memory.add(f"rack {step} holds {goods} and is {state}", x, y, layer_name="vlm")
        if step % 4 == 0:
            memory.add_body_state(f"battery at {100 - step // 4}%", "battery", x, y)
        if step in events:
            seen[events[step]] = memory.add(events[step], x, y, layer_name="vlm"), (x, y), clock.now
    memory.end_episode()
    return seen


def results(memory, tool, **arguments):
    answer = memory.call_tool(tool, arguments)
    assert not answer.failed, answer.text
    return answer.data["results"]


def texts(memory, tool, **arguments):
    return [result["text"] for result in results(memory, tool, **arguments)]


def places(memory, concept, **arguments):
    found = memory.call_tool("locate", {"concept": concept, **arguments}).data["places"]
    return [tuple(round(number, 1) for number in place["position"][:2]) for place in found]
