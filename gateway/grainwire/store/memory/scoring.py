"""The arithmetic of a search, which is the same on every database."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]  # one, or one a row
_K1, _B = 0.9, 0.4  # BM25's, with each word counted once in a text
EVERY_WORD = 0.999  # a coverage above this is whole, but for rounding
UNEMBEDDED = 0.6  # the similarity credited to an entry that has all the words and no vector yet


def unit(vectors: Vector) -> Vector:
    """A vector of zeros stays so."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors, dtype=np.float64))
    scaled: Vector = vectors / np.maximum(lengths, 1e-30).astype(np.float32)[..., None]
    return scaled


def planes(vectors: Vector) -> tuple[Vector, NDArray[np.int8], NDArray[np.int8]]:
    """Scale, coarse and fine, such that a vector is scale * (coarse + fine / 254)."""
    scales = np.maximum(np.abs(vectors).max(axis=1), np.float32(1e-30)) / np.float32(127)
    steps = vectors / scales[:, None]
    coarse = np.rint(steps)
    return scales, coarse.astype(np.int8), np.rint((steps - coarse) * 254).astype(np.int8)


def as_stored(vectors: Vector) -> list[tuple[float, bytes, bytes]]:
    """For rows of length 1."""
    scales, coarse, fine = planes(vectors)
    return [
        (s, c.tobytes(), f.tobytes()) for s, c, f in zip(scales.tolist(), coarse, fine, strict=True)
    ]


def word_weights(size: int, counts: Sequence[int]) -> list[float]:
    """For words that so many of `size` entries have. They add up to 1."""
    weights = [math.log(1 + (size - max(n, 1) + 0.5) / (max(n, 1) + 0.5)) for n in counts]
    return [weight / sum(weights) for weight in weights]


def brevity_terms(mean_length: float) -> tuple[float, float, float]:
    """A text's brevity is the first / (the second + the third * its length)."""
    return _K1 + 1, 1 + _K1 * (1 - _B), _K1 * _B / max(mean_length, 1)
