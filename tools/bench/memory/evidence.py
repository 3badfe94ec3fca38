"""LoCoMo's evidence hit@10, for both packages with the same MiniLM vectors."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import Figure
from grainwire.embeddings import CallableEmbeddingProvider, MiniLMProvider
from harness import replay
from harness.recording import Recording
from harness.scores import means
from harness.trial import ABLATIONS, Trial


def _embedder(recordings: list[Recording], folder: Path) -> CallableEmbeddingProvider:
    model = MiniLMProvider()
    texts = [m.text for r in recordings for moments in r.episodes.values() for m in moments]
    texts += [query.text for recording in recordings for query in recording.queries]
    cache = folder / f"{hashlib.sha256(repr((model.name, texts)).encode()).hexdigest()[:16]}.npy"
    if not cache.exists():
        np.save(cache, model.embed(texts))
    known = dict(zip(texts, np.load(cache), strict=True))
    return CallableEmbeddingProvider(
        lambda asked: [known[t] if t in known else model.embed([t])[0] for t in asked], model.dim
    )


def figures(recordings: list[Recording], folder: Path) -> Iterator[Figure]:
    """Without consolidation, so that no gist takes one of the ten places from a turn."""
    embedder, plain = _embedder(recordings, folder), ABLATIONS["no_consolidation"]
    trials = (
        Trial("grainwire", plain, embedder),
        Trial("emem", plain, embedder),
        Trial(ablation=plain),
    )
    ours, theirs, words = (
        means([record for r in recordings for record in replay.evaluate(r, trial)])["hit_at_10"]
        for trial in trials
    )
    asked = sum(bool(query.evidence) for r in recordings for query in r.queries)
    value = f"{ours:.3f}, eMEM {theirs:.3f}; {words:.3f} with no embedder"
    yield Figure(f"LoCoMo evidence hit@10, {asked:,} questions", value, "above eMEM", ours > theirs)
