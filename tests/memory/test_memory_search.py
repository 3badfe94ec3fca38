"""Vectors, the models behind them, and the index's filters."""

import math
import random
import threading

import numpy as np
import pytest

from grainwire import Store
from grainwire.memory.reader import MemoryReader
from grainwire.store.memory.index import UP, Area, Query, Wanted
from grainwire.store.sqlite.memory import kept
from grainwire.store.sqlite.memory import ranking as memory_ranking
from support import needs
from support.robot import START, Clock, Spotter, WordEmbedder, memory_at, results, texts

ROOM = ("a worn sofa", "a puddle of water", "stack of crates", "fire door")


def furnished(path, embedder):
    with memory_at(path, embedder=embedder) as memory:
        for x, text in enumerate(ROOM):
            memory.add(text, x, 0)


def best(memory, query):
    return texts(memory, "semantic_search", query=query)[:1]


def test_meaning_and_words_are_fused(tmp_path):
    furnished(tmp_path / "m.db", WordEmbedder())
    with memory_at(tmp_path / "m.db", embedder=WordEmbedder()) as memory:
        assert best(memory, "couch") == ["a worn sofa"]  # no word in common
        assert best(memory, "doors") == ["fire door"]  # a word that this model does not know


def test_the_same_model_embeds_nothing_again(tmp_path):
    furnished(tmp_path / "m.db", WordEmbedder())
    with memory_at(tmp_path / "m.db", embedder=(embedder := WordEmbedder())) as memory:
        assert embedder.texts == []
        best(memory, "couch")
    assert embedder.texts == ["couch", "fire door"]


@pytest.mark.parametrize("before", [None, WordEmbedder(seed=1), WordEmbedder(dim=64)])
def test_a_change_of_model_is_noticed(tmp_path, before):
    furnished(tmp_path / "m.db", before)
    with memory_at(tmp_path / "m.db", embedder=WordEmbedder()) as memory:
        assert best(memory, "couch") == ["a worn sofa"]
        assert results(memory, "semantic_search", query="a worn couch")[0]["score"] > 0.6


def test_a_reader_with_another_model_leaves_the_vectors_alone(tmp_path):
    furnished(tmp_path / "m.db", WordEmbedder())
    with MemoryReader(tmp_path / "m.db", WordEmbedder(seed=1)) as reader:
        assert "Matched by words only" in reader.semantic_search("sofa")
        assert (best(reader, "sofa"), reader.embedder_name) == (["a worn sofa"], "WordEmbedder")
    with MemoryReader(tmp_path / "m.db", WordEmbedder()) as reader:
        assert best(reader, "couch") == ["a worn sofa"]


def test_an_embedder_that_fails_loses_nothing(tmp_path):
    embedder = WordEmbedder()
    embedder.fails = lambda text: True
    furnished(tmp_path / "m.db", embedder)
    with memory_at(tmp_path / "m.db", embedder=embedder) as memory:
        assert best(memory, "sofa") == ["a worn sofa"]
        assert "the embedding model failed: no answer" in memory.semantic_search("couch")
        embedder.fails = lambda text: "crates" in text
        assert best(memory, "couch") == ["a worn sofa"]
        assert best(memory, "stack") == ["stack of crates"]


def test_a_slow_model_holds_up_no_add(tmp_path):
    embedder, llm, called, go_on = (
        WordEmbedder(),
        Spotter("sofa"),
        threading.Semaphore(0),
        threading.Event(),
    )

    def stall(*_):
        called.release()
        return not go_on.wait(60)

    embedder.fails, answer = stall, llm.extract_entities
    llm.extract_entities = lambda texts: stall() or answer(texts)
    with memory_at(
        tmp_path / "m.db", None, embedder, llm, flush_interval=0.01, model_patience=99
    ) as memory:
        for _ in range(50):
            memory.add("a sofa", 0, 0)
        assert called.acquire(timeout=30) and called.acquire(timeout=30)
        last = [memory.add("a sofa", 0, 0) for _ in range(5)][-1]
        assert len(texts(memory, "temporal_query", n_results=99)) == 55
        with Store(tmp_path / "m.db") as store:
            assert store.exists(last)
        go_on.set()
        memory.save()
        assert "[seen 55x] sofa" in memory.entity_query()


def test_a_language_model_that_fails_loses_nothing(tmp_path):
    llm, clock = Spotter("sofa"), Clock()
    llm.down = True
    with memory_at(tmp_path / "m.db", clock, llm=llm) as memory:
        episode = memory.start_episode("tour")
        memory.add("a sofa", 0, 0)
        memory.add("a sofa", 0, 0)
        memory.end_episode()
        assert memory.store.get_episode(episode).gist == "a sofa (2x)"
        clock.now += 4000
        assert memory.maintenance() == 0
    llm.down = False
    with memory_at(tmp_path / "m.db", clock, llm=llm) as memory:
        assert memory.maintenance() == 2
        assert "[seen 2x] sofa" in memory.entity_query()


def test_a_models_odd_entities_do_no_harm(tmp_path):
    llm = Spotter()
    odd = [None, "x", {"name": 3}, {"name": " "}, {"name": "Mars"}]
    llm.extract_entities = lambda _: [
        *odd,
        {"name": "seat", "confidence": "high", "observation_index": 1},
    ]
    with memory_at(tmp_path / "m.db", llm=llm) as memory:
        memory.add("a door", 0, 0)
        memory.add("a sofa", 30, 0)
        memory.save()
        assert [(e.name, e.coordinates[0]) for e in memory.store.query_entities()] == [("seat", 30)]


def test_a_supplied_vector_is_kept_and_must_fit(tmp_path):
    embedder = WordEmbedder()
    with memory_at(tmp_path / "m.db", embedder=embedder) as memory:
        memory.add("image 17", 0, 0, embedding=embedder.embed(["couch"])[0])
        memory.add("fire door", 0, 0)
        assert best(memory, "sofa") == ["image 17"]
        with pytest.raises(ValueError, match="have 128 numbers, not 3"):
            memory.add("short", 0, 0, embedding=[1, 2, 3])


def test_every_way_of_filtering_agrees_with_plain_python(tmp_path):
    chance = random.Random(4)
    with memory_at(tmp_path / "m.db", flush_batch_size=500) as memory:
        episodes = []
        for n in range(2400):
            episodes += [memory.start_episode("e")] if n % 800 == 0 else []
            point = [chance.gauss(0, 8) for _ in "xyz"]
            layer, source, frame = (chance.choice(choices) for choices in ("aaab", "st", "mmmn"))
            memory.add("thing", *point, START + n, layer, source, frame=frame)
        memory.save()
        index = memory._view.index
        every = index.entries(Wanted(), "oldest", 9999)

        def maybe(value):
            return value if chance.random() < 0.4 else None

        def area():
            axis = chance.choice([None, UP, (0.6, 0.0, 0.8), (0.0, 0.6, 0.8)])
            centre = tuple(chance.gauss(0, 5) for _ in "xyz")
            return (Area(chance.choice("mn"), centre, chance.choice([2, 9, 70, math.inf]), axis),)

        def within(areas, entry):
            return any(
                a.frame == entry.frame and a.distance(entry.point) <= a.radius for a in areas
            )

        for _ in range(120):
            wanted = Wanted(
                layer=maybe(chance.choice("ab")),
                label=maybe("s"),
                not_label=maybe(maybe("s")),
                episode=maybe(chance.choice(episodes)),
                after=maybe(START + chance.randrange(1500)),
                before=maybe(START + chance.randrange(900, 2400)),
                near=area() if chance.random() < 0.7 else (),
                away=maybe(area()) or (),
            )
            passing = [
                e
                for e in every
                if wanted.layer in (None, e.layer)
                and wanted.label in (None, e.label)
                and wanted.not_label != e.label
                and wanted.episode in (None, e.episode)
                and (wanted.after or 0) <= e.time <= (wanted.before or math.inf)
                and (not wanted.near or within(wanted.near, e))
                and not within(wanted.away, e)
            ]
            assert index.entries(wanted, "oldest", 7) == passing[:7]
            assert index.entries(wanted, "added", 7) == passing[::-1][:7]
            assert index.extent(wanted).size == len(passing)
            assert [m.entry for m in index.ranked(Query(("thing",)), wanted, 7)] == passing[::-1][
                :7
            ]
            for near in wanted.near:
                passing.sort(key=lambda entry, near=near: near.distance(entry.point))
                assert index.entries(wanted, "nearest", 7) == passing[:7]


def test_a_search_is_right_after_most_of_what_it_loaded_is_archived(tmp_path):
    clock = Clock()
    with memory_at(tmp_path / "m.db", clock, WordEmbedder(16)) as memory:
        memory.start_episode("old")
        for _ in range(300):
            memory.add("sofa", 0, 0)
        memory.end_episode()
        clock.now += 4000
        memory.add("a sofa and a lamp", 9, 9)
        assert best(memory, "sofa") == ["sofa"]
        memory.maintenance()
        found = results(memory, "semantic_search", query="sofa")
        assert [r["text"] for r in found if r["kind"] == "observation"] == ["a sofa and a lamp"]
        assert np.isfinite([result["score"] for result in found]).all()


@pytest.mark.parametrize("spread", [1.0, 0.02])
def test_the_shortlist_changes_no_result(tmp_path, monkeypatch, spread):
    """With a small spread the vectors are nearly equal, and the index cannot tell them apart."""
    needs.library("faiss")
    monkeypatch.setattr(memory_ranking, "WORTHWHILE", 0)
    monkeypatch.setattr(memory_ranking, "_SHORTLIST", 300)
    monkeypatch.setattr(kept, "BLOCK_GRAINS", 700)
    chance = np.random.default_rng(1)
    vectors = chance.normal(size=(4, 64))[np.arange(3000) % 4] + spread * chance.normal(
        size=(3000, 64)
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    with memory_at(tmp_path / "m.db", flush_batch_size=1000) as memory:
        for n, vector in enumerate(vectors):
            memory.add("thing", n, 0, layer_name="aab"[n % 3], embedding=vector)
        for turn, query in enumerate(vectors[:20] + 0.1 * chance.normal(size=(20, 64))):
            layer, cosines = [None, "a"][turn % 2], vectors @ query / np.linalg.norm(query)
            cosines[2::3] -= 9 * bool(layer)
            found = memory.store.semantic_search_by_vector(query, 10, layer)
            rows = [round(node.coordinates[0]) for node in found]
            assert cosines[rows] == pytest.approx(np.sort(cosines)[::-1][:10], abs=2e-5)
        assert memory._view.index._ranking._shortlist._covered.sum() == 4 * 700 - 1


def test_a_model_that_hangs_holds_up_no_question(tmp_path):
    embedder, llm, go_on = WordEmbedder(), Spotter("sofa"), threading.Event()
    embedder.fails = llm.extract_entities = llm.summarize = lambda _: go_on.wait(150)
    settings = {"model_patience": 0.05, "llm_timeout": 0.2}
    try:
        with memory_at(tmp_path / "m.db", None, embedder, llm, **settings) as memory:
            episode = memory.start_episode("tour")
            for _ in range(50):
                memory.add("a sofa", 0, 0)
            assert memory.entity_query().startswith("No entities found.")
            assert best(memory, "sofa") == ["a sofa"]
            memory.end_episode()
            assert memory.store.get_episode(episode).gist == "a sofa (50x)"
    finally:
        go_on.set()
    with memory_at(tmp_path / "m.db", None, WordEmbedder(), Spotter("sofa")) as memory:
        memory.save()
        assert "[seen 50x] sofa" in memory.entity_query()


def test_an_entity_is_where_its_name_stands_as_a_phrase(tmp_path):
    with memory_at(tmp_path / "m.db", llm=Spotter("red chair")) as memory:
        memory.add("two red chairs", 0, 0)
        memory.add("a red box near a blue chair", 70, 0)
        memory.save()
        assert [entity.coordinates[0] for entity in memory.store.query_entities()] == [0]
