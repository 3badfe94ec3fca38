"""A robot's patrols of a warehouse, of any length, with an embedder that costs next to nothing.

Every observation is a different pair of sentences from two pools. MiniLM embeds each sentence
once, and a text's vector is the normalised sum of its sentences'.
"""

import itertools
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grainwire.embeddings import MiniLMProvider
from grainwire.memory.models.embeddings import Vectors

START = 1_780_000_000.0
SECONDS_APART = 0.864  # 100,000 a day
EPISODE = 5000  # observations
LAYERS = ("detections", "vlm", "audio", "safety")
_LAYER_SHARES = (0.6, 0.3, 0.09, 0.01)
_WIDTH, _DEPTH, _AISLES = 100.0, 60.0, 20

_LOOKS = "red, blue, dented, empty, dusty, new, tall, wet, broken, wrapped"
_THINGS = (
    "pallet, forklift, ladder, cardboard box, barrel, trolley, fire extinguisher, crate, helmet, "
    "toolbox, cable reel, bucket, scanner, traffic cone, chair, tyre, paint can, mop, lamp, bin"
)
_SPOTS = (
    "by the loading dock, under a shelf, near the charger, beside the exit, on the conveyor, "
    "behind a pillar, outside the office, in the cold room, at the packing desk, across the aisle"
)
_ACTORS = (
    "A worker, The supervisor, A driver, A visitor, Another robot, A cleaner, An electrician, "
    "The guard, A trainee, A courier"
)
_DEEDS = (
    "walks past, lifts a parcel, takes a break, sweeps up, checks a list, makes a call, "
    "repairs a motor, counts stock, drops a tool, waves"
)
_ASKED = ("where is the {} {}", "anything like a {} {} lying around")


def _pool(pattern: str, *parts: str) -> list[str]:
    choices = itertools.product(*(part.split(", ") for part in parts))
    return [pattern.format(*words) for words in choices]


_SIGHTS = _pool("A {} {} {}", _LOOKS, _THINGS, _SPOTS)
_EVENTS = _pool("{} {} {}", _ACTORS, _DEEDS, _SPOTS)
QUERIES = random.Random(0).sample([q for p in _ASKED for q in _pool(p, _LOOKS, _THINGS)], 100)
MOST = len(_SIGHTS) * len(_EVENTS)
_SENTENCES = [*_SIGHTS, *_EVENTS, *QUERIES]


class PooledEmbedder:
    name = "pooled MiniLM"
    dim = 384

    def __init__(self, folder: Path) -> None:
        cache = folder / "sentences.npy"
        if not cache.exists():
            np.save(cache, MiniLMProvider().embed(_SENTENCES))
        self.vectors: Vectors = np.load(cache)
        self._rows = {sentence: row for row, sentence in enumerate(_SENTENCES)}

    def embed(self, texts: Sequence[str]) -> Vectors:
        vectors = np.zeros((len(texts), self.dim), dtype=np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for sentence in text.split(". "):
                vector += self.vectors[self._rows.get(sentence, 0)]  # 0 for a memory's own probe
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


class Patrols:
    """The first `size` observations. A longer run begins with a shorter one's."""

    def __init__(self, size: int) -> None:
        self.size = size
        number = np.arange(size)
        pairs = np.random.default_rng(1).permutation(MOST)[:size]
        self._sight, self._event = np.divmod(pairs, len(_EVENTS))
        self.times = START + number * SECONDS_APART
        self.now = float(self.times[-1])
        self.layers = np.random.default_rng(2).choice(len(LAYERS), size, p=_LAYER_SHARES)
        aisle, along = np.divmod(number * 0.7, _DEPTH)
        y = np.where(aisle % 2, _DEPTH - along, along)
        path = np.column_stack([aisle % _AISLES * _WIDTH / _AISLES, y, np.zeros(size)])
        self.positions = path + np.random.default_rng(3).normal(0, (1, 1, 0), (size, 3))

    def observation(self, number: int) -> dict[str, Any]:
        """The arguments of `add`."""
        x, y, _ = self.positions[number].tolist()
        return {
            "text": f"{_SIGHTS[self._sight[number]]}. {_EVENTS[self._event[number]]}",
            "x": x,
            "y": y,
            "timestamp": float(self.times[number]),
            "layer_name": LAYERS[self.layers[number]],
        }

    def number_at(self, timestamp: float) -> int:
        return round((timestamp - START) / SECONDS_APART)

    def similarities(self, embedder: PooledEmbedder, query: str) -> NDArray[np.floating[Any]]:
        """The exact cosine of the query with every observation."""
        sights, events, _ = np.split(embedder.vectors, [len(_SIGHTS), -len(QUERIES)])
        vector = embedder.embed([query])[0]
        lengths = np.sqrt(2 + 2 * (sights @ events.T)[self._sight, self._event])
        summed = (sights @ vector)[self._sight] + (events @ vector)[self._event]
        return np.asarray(summed / lengths)
