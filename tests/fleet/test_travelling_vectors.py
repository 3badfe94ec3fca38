"""Vectors given with `embedding=` go with a memory into an .mg file, and out of it."""

import pytest

from damage.commands import attempt
from grainwire import SpatioTemporalMemory, Store
from grainwire.embeddings import CallableEmbeddingProvider
from grainwire.exchange import container
from grainwire.exchange.records import Blob, ManifestEntry
from support.commands import refuse, succeed
from support.memories import fact

GIVEN = {"an archived cup": [3, 0, 0], "a spill": [0, 0.6, 0.8], "a crate": [0, -1, 0]}


def provider(name="clip", dim=3):
    return CallableEmbeddingProvider(lambda texts: [[-1] * dim for _ in texts], name=name)


@pytest.fixture
def exported(north, tmp_path):
    now = [1_800_000_000.0]
    with SpatioTemporalMemory(north.data, None, provider(), None, lambda: now[0]) as memory:
        memory.start_episode("round")
        for text, vector in GIVEN.items():
            memory.add(text, 0, 0, embedding=vector)
            memory.end_episode()
        memory.add("embedded by the model", 0, 0)
        now[0] += 10**7
        assert memory.maintenance() == 1
    succeed(north.data, "export", tmp_path / "memory.mg")
    return tmp_path / "memory.mg"


def assert_found_by_vector(place, embedder=None):
    with SpatioTemporalMemory(place, embedding_provider=embedder) as memory:
        for text, vector in GIVEN.items():
            assert text in memory.store.semantic_search_by_vector(vector, n_results=1)[0].text


def test_search_works_by_them_after_an_import(fleet, north, exported, tmp_path):
    fresh = tmp_path / "fresh"
    for _ in range(2):
        succeed(fresh, "import", exported)
        assert_found_by_vector(fresh)
        assert_found_by_vector(fresh, provider())
    with Store(fresh) as there:
        assert list(there.blobs()) == list(north.store.blobs())
    succeed(fleet.url, "import", exported)
    assert_found_by_vector(fleet.url)
    succeed(fleet.url, "export", tmp_path / "hub.mg")
    succeed(tmp_path / "from the hub", "import", tmp_path / "hub.mg")
    assert_found_by_vector(tmp_path / "from the hub")
    for place in (fresh, fleet.url):
        assert "is whole" in succeed(place, "verify")

    for other, why in ((provider(dim=4), "have 3 numbers"), (provider("bert"), "model 'clip'")):
        with SpatioTemporalMemory(tmp_path / why, embedding_provider=other) as memory:
            memory.add("its own", 0, 0)
        result = attempt(tmp_path / why, "import", exported)
        assert result.code == 0 and why in result.error and result.error.count("left out") == 1


def test_a_damaged_vector_imports_nothing(north, tmp_path):
    for item in ({"part": 32, "vector": bytes(4)}, {"part": 0, "vector": b"\xff" * 4}, {}, "x"):
        with (tmp_path / "bad.mg").open("w+b") as file:
            entry = ManifestEntry("a" * 64, {"gw:vectors": [item]})
            container.write(file, [Blob(fact())], [entry], north.key, True, tmp_path)
        assert "gw:vectors" in refuse(north.data, "import", tmp_path / "bad.mg")
    assert not list(north.store.blobs())
