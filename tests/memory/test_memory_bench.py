import numpy as np
import pytest

from bench.memory import warehouse
from bench.memory.answers import latencies, recalls
from bench.memory.contender import Contender, fill


@pytest.fixture
def embedder(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(len(warehouse._SENTENCES), 384))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.save(tmp_path / "sentences.npy", vectors.astype(np.float32))
    return warehouse.PooledEmbedder(tmp_path)


def test_the_benchmarks_truth_is_the_cosine_of_the_texts(embedder):
    patrols, query = warehouse.Patrols(200), warehouse.QUERIES[0]
    texts = [patrols.observation(number)["text"] for number in range(200)]
    assert len(set(texts)) == 200
    exact = embedder.embed(texts) @ embedder.embed([query])[0]
    assert np.allclose(patrols.similarities(embedder, query), exact, atol=1e-6)


def test_a_kept_memory_is_filled_further_and_recalls_under_every_filter(embedder, tmp_path):
    for size in (300, 800):
        patrols, contender = warehouse.Patrols(size), Contender("grainwire", tmp_path, embedder)
        fill([contender], patrols)
    with contender.open(patrols) as memory:
        assert len(memory.store.temporal_query(n_results=2000)) == 800
        found = recalls(memory, contender.filled["episodes"], patrols, embedder)
        assert min(found.values()) >= 0.99
        assert len(latencies([memory], patrols)) == 4
