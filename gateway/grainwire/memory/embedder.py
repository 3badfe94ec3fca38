"""The embedding model, kept in step with the stored vectors. A call that fails loses nothing."""

import logging
import math
import threading
import time
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..store.memory.index import MemoryIndex, Model
from ..store.memory.scoring import Vector, unit
from .deadlines import Deadlines
from .models.embeddings import EmbeddingProvider, NullEmbeddingProvider, as_vectors

_log = logging.getLogger(__name__)

_A_CALL = 64
_TEXTS_A_PATIENCE = 4
_A_COMMIT = 1024
_COMMIT_S = 1.0
_SAME_MODEL = 0.995  # the cosine between a stored vector and the same text's now
_RELATED = 0.36  # of the way from the similarity of unrelated texts to 1
_UNRELATED = (
    "The violin was out of tune",
    "quarterly tax return",
    "Boil the lentils until soft",
    "a glacier in the mountains",
)


class Embedder:
    """`lock` guards the database, and is never held during a call of the model."""

    def __init__(
        self,
        provider: EmbeddingProvider | None,
        index: MemoryIndex,
        lock: threading.RLock,
        owns_vectors: bool,
        patience_s: float,
    ) -> None:
        self._provider = None if isinstance(provider, NullEmbeddingProvider) else provider
        self._index = index
        self._vectors = index.vectors
        self._lock = lock
        self._calling = threading.RLock()  # a provider need not be safe for threads
        self._may_replace = owns_vectors
        self._patience_s = min(patience_s, threading.TIMEOUT_MAX)
        self._deadlines = Deadlines() if owns_vectors else None  # a reader starts no thread
        self._judged: tuple[Model | None, bool] | None = None
        self._refused: set[int] = set()
        self._accepted = "test"  # a text that the model has embedded
        self.trouble: str | None = None  # why the last search was by words alone, or partly

    def __bool__(self) -> bool:
        return self._provider is not None

    def embed(self, texts: list[str]) -> Vector | None:
        """Rows of length 1, or None if the model fails."""
        if (provider := self._provider) is None:
            return None
        try:
            with self._calling:
                answer = self._timed(lambda: provider.embed(texts), len(texts))
            vectors = as_vectors(answer, len(texts))
        except Exception as error:
            trouble = f"the embedding model failed: {str(error)[:120] or type(error).__name__}"
            if trouble != self.trouble:
                _log.warning("%s; the texts are kept, and will be embedded later", trouble)
            self.trouble = trouble
            return None
        self._accepted = texts[-1]
        return unit(vectors)

    def query(self, text: str, patience_s: float) -> Vector | None:
        """The text's vector, once the stored ones have caught up. None if it is of no use."""
        if not self._calling.acquire(timeout=self._patience_s):
            self.trouble = "the embedding model is busy"
            return None
        try:
            if (vectors := self.embed([text])) is None:
                return None
        finally:
            self._calling.release()
        self.trouble = None
        model = self._model(vectors.shape[1])
        if model:
            self._fill(model, patience_s)
        return vectors[0] if model and vectors.any() else None

    def dim(self, proposed: int | None = None) -> int | None:
        """How many numbers a supplied vector must have. The first that is stored may settle it."""
        if self._provider is not None and self._judged is None:
            self._model(None)
        with self._lock:
            model = self._index.model()
            if model is None and proposed and self._vectors:
                model = self._vectors.adopt(None, proposed, afresh=False)
        return model.dim if model else None

    def catch_up(self) -> None:
        if self._provider is not None and self._waiting(0, 1 + len(self._refused))[0]:
            model = self._model(None)
            if model:
                self._fill(model, math.inf)

    @cached_property
    def threshold(self) -> float:
        """The least similarity that means anything. Models differ in what unrelated texts score."""
        trouble, vectors = self.trouble, self.embed(list(_UNRELATED))
        self.trouble = trouble
        pairs = np.triu_indices(len(_UNRELATED), 1)
        floor = 0.0 if vectors is None else max(0.0, float(np.median((vectors @ vectors.T)[pairs])))
        return _RELATED if floor > _SAME_MODEL else floor + _RELATED * (1 - floor)

    def _model(self, dim: int | None) -> Model | None:
        """The stored vectors' model, if it is this one or has been made so."""
        with self._calling:
            with self._lock:
                stored = self._index.model()
            if self._judged is None or self._judged[0] != stored:
                try:
                    self._judged = self._judge(stored, dim or self._provider.dim)  # type: ignore[union-attr]
                except _NoAnswerError:
                    return None
                except Exception as error:
                    self.trouble = f"the embedding model cannot be used: {error}"
                    return None
            model, is_ours = self._judged
        if not is_ours:
            self.trouble = "the stored vectors are not from this embedding model"
        return model if is_ours else None

    def _judge(self, stored: Model | None, dim: int) -> tuple[Model | None, bool]:
        name = str(getattr(self._provider, "name", None) or type(self._provider).__name__)
        same = stored is None or stored.dim == dim
        with self._lock:
            sample = self._index.sample() if stored and same else None
        if sample:
            if (again := self.embed([sample[0]])) is None and not self._is_up():
                raise _NoAnswerError
            same = again is not None and float(again[0] @ sample[1]) >= _SAME_MODEL
        elif stored:
            same = same and stored.name in (None, name)
        if self._vectors is None or (stored and not self._may_replace):
            return stored, same and stored is not None
        if not same:
            _log.warning("the embedding model has changed: every text will be embedded again")
        with self._lock:
            if not (same and stored and stored.name == name):
                stored = self._vectors.adopt(name, dim, afresh=not same)
        self._may_replace = False  # once, so that two programs do not undo each other's work
        return stored, True

    def _timed(self, call: Callable[[], Vector], texts: int) -> Vector:
        seconds = self._patience_s * (1 + (texts - 1) / _TEXTS_A_PATIENCE)
        return self._deadlines.call(call, seconds) if self._deadlines else call()

    def _is_up(self) -> bool:
        return self.embed([self._accepted]) is not None

    def _waiting(self, after: int, count: int) -> tuple[list[tuple[int, str]], int]:
        with self._lock:
            found = self._vectors.unembedded(after, count) if self._vectors else []
        return [job for job in found if job[0] not in self._refused], found[-1][0] if found else 0

    def _fill(self, model: Model, patience_s: float) -> None:
        deadline, after = time.monotonic() + patience_s, 0
        while True:
            with self._calling:
                jobs, after = self._waiting(after, _A_COMMIT)
                if not after:
                    return
                done: dict[int, Vector] = {}
                pause = min(time.monotonic() + _COMMIT_S, deadline)
                for start in range(0, len(jobs), _A_CALL):
                    is_up = self._embed_into(done, jobs[start : start + _A_CALL], model.dim)
                    if not is_up or time.monotonic() > pause:
                        after = jobs[start : start + _A_CALL][-1][0]
                        break
                if done and self._vectors:
                    with self._lock:
                        self._vectors.keep(model, list(done), np.array(list(done.values())))
            if jobs and not is_up:
                return
            if time.monotonic() > deadline and self._waiting(after, 1)[0]:
                self.trouble = "some memories are not embedded yet"
                return

    def _embed_into(self, done: dict[int, Vector], jobs: list[tuple[int, str]], dim: int) -> bool:
        """False if the model is down. A text that only it refuses holds up no other."""
        texts = list(dict.fromkeys(text for _, text in jobs))
        if (vectors := self.embed(texts)) is not None:
            if vectors.shape[1] != dim:
                self.trouble = f"the embedding model gave {vectors.shape[1]} numbers, not {dim}"
                return False
            by_text = dict(zip(texts, vectors, strict=True))
            done |= {row_id: by_text[text] for row_id, text in jobs}
            return True
        if not self._is_up():
            return False
        for row_id, text in jobs:
            if (one := self.embed([text])) is not None and one.shape[1] == dim:
                done[row_id] = one[0]
            elif self._is_up():
                self._refused.add(row_id)
            else:
                return False
        return True


class _NoAnswerError(Exception):
    """The model is down, so it cannot be recognised yet."""
