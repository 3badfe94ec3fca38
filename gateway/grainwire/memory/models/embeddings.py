"""Embedding providers: what turns texts into vectors. `grainwire.embeddings` is the public face."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from .language import ModelError

Vectors = NDArray[np.float32]

MINILM = "Xenova/all-MiniLM-L6-v2"
_MINILM_NAMES = ("all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2")


@runtime_checkable
class EmbeddingProvider(Protocol):
    """What an embedding model must offer the memory.

    A `name` attribute, if there is one, says which model it is, and is stored with the vectors.
    """

    @property
    def dim(self) -> int:
        """How many numbers a vector has."""

    def embed(self, texts: list[str]) -> Vectors:
        """Return `dim` numbers for each text."""


def as_vectors(rows: Any, count: int, dim: int | None = None) -> Vectors:
    """A model's answer for `count` texts, refused unless it is that many finite vectors."""
    try:
        vectors = np.asarray(rows, dtype=np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError("the embedding model did not answer with rows of numbers") from error
    if vectors.ndim != 2 or len(vectors) != count or not vectors.shape[1]:
        raise ModelError(f"the embedding model gave the shape {vectors.shape} for {count} texts")
    if dim is not None and vectors.shape[1] != dim:
        raise ModelError(f"the embedding model gave {vectors.shape[1]} numbers a text, not {dim}")
    if not np.isfinite(vectors).all():
        raise ModelError("the embedding model gave a number that is not finite")
    return vectors


class NullEmbeddingProvider:
    """No model, so searches go by words alone."""

    name = "none"

    def __init__(self, dim: int = 384) -> None:
        self.dim = dim

    def embed(self, texts: list[str]) -> Vectors:
        """Return zeros for each text."""
        return np.zeros((len(texts), self.dim), dtype=np.float32)


class CallableEmbeddingProvider:
    """Your own function from texts to vectors.

    It takes and returns a list. Without `dim`, it is called once to learn that.
    """

    def __init__(
        self, embed_fn: Callable[[list[str]], Any], dim: int | None = None, name: str | None = None
    ) -> None:
        self._embed = embed_fn
        self.dim: int = dim or as_vectors(embed_fn(["dimension"]), 1).shape[1]
        self.name = name or f"callable:{self.dim}"

    def embed(self, texts: list[str]) -> Vectors:
        """Return the function's vector for each text."""
        if not texts:
            return np.empty((0, self.dim), dtype=np.float32)
        return as_vectors(self._embed(list(texts)), len(texts), self.dim)


class MiniLMProvider:
    """all-MiniLM-L6-v2, run locally without PyTorch.

    It needs the `embeddings` extra. `model` is a repository on the Hugging Face hub, which is
    downloaded once and then read from the hub's cache. Or it is a folder with `tokenizer.json`, and
    `model_quantized.onnx` or `model.onnx`, which may be under `onnx/`. Any other sentence encoder
    that pools by the mean will do as well.

    It reads the first 256 tokens of a text. Its `name` is a hash of the weights, so the hub's copy
    and a folder's are one model.
    """

    def __init__(self, model: str | Path = MINILM, threads: int | None = None) -> None:
        from .onnx import SentenceEncoder

        self._encoder = SentenceEncoder(model, threads)
        self.name = f"onnx:{self._encoder.digest}"
        self.dim = len(self._encoder.encode(""))

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return a vector for each text."""
        # One text a run: an 8-bit model scales by the whole batch, so that in a batch a text's
        # vector would depend on its neighbours, and could not be rebuilt the same.
        vectors = np.empty((len(texts), self.dim), dtype=np.float32)
        for row, text in enumerate(texts):
            vectors[row] = self._encoder.encode(text)
        return vectors


class SentenceTransformerProvider:
    """A model of sentence-transformers, by name.

    The default one runs in ONNX where the `embeddings` extra is installed. Any other needs the
    package sentence-transformers, and with it PyTorch.
    """

    def __init__(self, model_name: str = _MINILM_NAMES[0]) -> None:
        from .onnx import is_installed

        self._provider: MiniLMProvider | CallableEmbeddingProvider
        if model_name in _MINILM_NAMES and is_installed():
            self._provider = MiniLMProvider()
        else:
            self._provider = _with_pytorch(model_name)
        self.name = self._provider.name
        self.dim = self._provider.dim

    def embed(self, texts: list[str]) -> Vectors:
        """Return a vector for each text."""
        return self._provider.embed(texts)


def _with_pytorch(model_name: str) -> CallableEmbeddingProvider:
    from .onnx import INSTALL, MissingPackageError

    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        advice = INSTALL if model_name in _MINILM_NAMES else "pip install sentence-transformers"
        raise MissingPackageError(f"the model {model_name} needs more packages: {advice}") from None
    encode = SentenceTransformer(model_name).encode
    return CallableEmbeddingProvider(encode, name=f"sentence-transformers:{model_name}")
