"""The memory as a program written for eMEM uses it."""

import dataclasses
import importlib
import inspect
import re
import threading

import numpy as np
import pytest

from grainwire import (
    Edge,
    EdgeType,
    GrainwireError,
    SpatioTemporalMemory,
    SpatioTemporalMemoryConfig,
    Store,
    encode,
)
from grainwire.cli import main
from grainwire.memory.reader import MemoryReader
from grainwire.store.database import StoreError
from support import needs
from support.robot import (
    START,
    Clock,
    Spotter,
    WordEmbedder,
    memory_at,
    patrol,
    places,
    results,
    texts,
)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def memory(tmp_path, clock):
    with memory_at(tmp_path / "m.db", clock) as opened:
        yield opened


def test_signatures_and_tools_start_as_emems_do(memory):
    emem = needs.library("emem")
    ours = importlib.import_module("grainwire")
    for name in (
        "SpatioTemporalMemoryConfig",
        "ObservationNode",
        "EpisodeNode",
        "GistNode",
        "EntityNode",
        "Edge",
    ):
        theirs, own = (
            [(f.name, f.default) for f in dataclasses.fields(getattr(p, name))]
            for p in (emem, ours)
        )
        assert own[: len(theirs)] == theirs
    writes = re.compile("add_|update_|mark_|start_|end_|save|close|find_matching|get_unextracted")
    for kind, own, skipped in (
        (emem.SpatioTemporalMemory, memory, None),
        (emem.MemoryStore, memory.store, writes),
    ):
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if not (name.startswith("_") or (skipped and skipped.match(name))):
                named = [
                    p for p in inspect.signature(method).parameters if p not in ("self", "kwargs")
                ]
                assert list(inspect.signature(getattr(own, name)).parameters)[: len(named)] == named
    theirs = importlib.import_module("emem.tools").TOOL_SCHEMAS
    own = {
        d["function"]["name"]: d["function"]["parameters"] for d in memory.get_tool_definitions()
    }
    assert list(own) == list(theirs)
    for name, parameters in own.items():
        wanted = theirs[name]["parameters"]
        assert parameters["required"] == wanted.get("required", [])
        assert {k: v["type"] for k, v in parameters["properties"].items()} == {
            k: v["type"] for k, v in wanted["properties"].items()
        }


def test_answers_are_emems_where_it_is_right(tmp_path):
    emem = needs.library("emem")
    answers = []
    for package, more in (
        (emem, {}),
        (importlib.import_module("grainwire"), {"cite_addresses": False}),
    ):
        clock, stem = Clock(), tmp_path / package.__name__
        config = package.SpatioTemporalMemoryConfig(f"{stem}.db", f"{stem}.bin", **more)
        with package.SpatioTemporalMemory(config=config, get_current_time=clock) as memory:
            asked = [
                memory.get_current_context,
                memory.episode_summary,
                memory.body_status,
                memory.entity_query,
            ]
            answers.append([ask() for ask in asked])
            memory.start_episode("tour")
            for n, text in enumerate(["red chair", "cat", "sink", "door"]):
                clock.now += 70
                memory.add(text, 10 + n * 0.7, 9, layer_name=["vlm", "detections"][n % 2])
            memory.add_body_state("45%", "battery", 30, 9, timestamp=clock.now - 100)
            memory.add_entity("chair", 11, 9, entity_type="furniture")
            memory.end_episode(consolidate=False)
            answers[-1] += [ask() for ask in asked]
            answers[-1] += [
                memory.spatial_query(10, 9, radius=1.5),
                memory.spatial_query(99, 9),
                memory.temporal_query(last_n_minutes=2, order="oldest"),
                memory.temporal_query(time_before="-1m", layer="vlm"),
                memory.episode_summary(episode_id="none-such"),
                memory.dispatch_tool_call("fly", {}),
            ]
    assert answers[1] == answers[0]


def test_an_observation_passes_through_the_four_tiers(memory, clock):
    episode = memory.start_episode("kitchen", {"shift": 2})
    address = memory.add("red chair", 1, 2, 3, layer_name="vlm", confidence=0.5, metadata={"a": 1})
    assert [node.tier for node in memory.get_recent()] == ["working"]
    node = memory.store.get_observation(address)
    assert (node.tier, node.confidence, node.metadata, node.episode_id) == (
        "short_term",
        0.5,
        {"a": 1},
        episode,
    )
    memory.end_episode()
    assert memory.store.get_observation(address).tier == "long_term"
    assert memory.maintenance() == 0
    clock.now += 3601
    assert memory.maintenance() == 1
    (node,) = memory.store.get_episode_observations(episode)
    assert (node.id, node.tier, node.text, list(node.coordinates)) == (
        address,
        "archived",
        "",
        [1, 2, 3],
    )
    assert [memory.store.count_observations(tier) for tier in (None, "archived", "long_term")] == [
        1,
        1,
        0,
    ]
    ended = memory.store.get_episode(episode)
    assert (ended.gist, ended.metadata, ended.end_time) == ("red chair", {"shift": 2}, START)
    assert memory.temporal_query().startswith(
        "(Observations consolidated — showing summaries)\n1. [vlm] (1.0,2.0) [1 obs] red chair"
    )
    assert "Archived: [vlm] (1.0,2.0)" in memory.look_up(f"#{address[:10]}")


def test_equal_adds_are_two_and_are_canonical_grains(memory, tmp_path):
    memory.start_episode("twice")
    added = [memory.add("\ufeffcafe\u0301", -0.0, 1, metadata={"z": 1, "a": None}) for _ in "ab"]
    memory.save()
    with Store(tmp_path / "m.db") as store:
        assert [encode(store.get(a)) for a in added] == [store.get_blob(a) for a in added]
        assert store.search("café")["total"] == 2


def test_the_time_window_clusters_and_leaves_noise(memory, clock):
    near = [memory.add(f"bin {n}", n / 2, 0) for n in range(4)]
    far = [memory.add(f"door {n}", 50, n / 2, layer_name=f"l{n}") for n in range(3)]
    stray = memory.add("stray", 25, 25)
    assert memory.consolidate_time_window() == []
    clock.now += 1801
    gists = list(map(memory.store.get_gist, memory.consolidate_time_window()))
    assert [(g.source_observation_ids, g.layer_name) for g in gists] == [
        (near, "default"),
        (far, None),
    ]
    assert (list(gists[0].center_position), gists[0].radius) == ([0.75, 0, 0], 0.75)
    assert memory.store.get_observation(stray).tier == "short_term"
    assert memory.consolidate_time_window() == []


def test_all_six_edges(tmp_path):
    with memory_at(tmp_path / "m.db", llm=Spotter("cat", "chair")) as memory:
        shift = memory.start_episode("shift")
        first = memory.start_episode("first", parent_episode_id=shift)
        seen = memory.add("a cat on a chair", 1, 1)
        memory.end_episode()
        second = memory.start_episode("second", parent_episode_id=shift)
        cat, chair = (memory.store.query_entities(name)[0].id for name in ("cat", "chair"))
        (gist,) = memory.store.get_recent_gists()
        expected = {
            (seen, first, EdgeType.BELONGS_TO),
            (first, shift, EdgeType.SUBTASK_OF),
            (second, shift, EdgeType.SUBTASK_OF),
            (second, first, EdgeType.FOLLOWS),
            (gist.id, seen, EdgeType.SUMMARIZES),
            (cat, seen, EdgeType.OBSERVED_IN),
            (chair, seen, EdgeType.OBSERVED_IN),
            (*sorted((cat, chair)), EdgeType.COOCCURS_WITH),
        }
        assert edges_of(memory) == expected
        for node in (shift, first, second, seen, cat, chair, gist.id):
            assert edges_of(memory, source_id=node) == {e for e in expected if e[0] == node}
            assert edges_of(memory, target_id=node) == {e for e in expected if e[1] == node}
        assert [entity.id for entity in memory.store.get_cooccurring_entities(cat)] == [chair]
        assert [node.id for node in memory.store.get_entity_observations(cat)] == [seen]
        memory.store.add_edge(Edge(shift, second, EdgeType.FOLLOWS, {"why": "test"}))
        assert [edge.metadata for edge in memory.store.get_edges(shift)] == [{"why": "test"}]


def edges_of(memory, **keywords):
    return {(e.source_id, e.target_id, e.edge_type) for e in memory.store.get_edges(**keywords)}


def test_entities_merge_by_meaning_and_nearness(tmp_path):
    with memory_at(tmp_path / "m.db", embedder=WordEmbedder()) as memory:
        sofa = memory.add_entity("sofa", 0, 0)
        assert memory.add_entity("couch", 1, 0, merge=True) == sofa
        others = [("couch", 20, {}), ("table", 0, {}), ("sofa", 0, {"frame": "upstairs"})]
        assert sofa not in [
            memory.add_entity(name, x, 0, merge=True, **more) for name, x, more in others
        ]
        assert memory.add_entity("sofa", 0, 0) != sofa
        merged = memory.store.get_entity(sofa)
        assert (merged.observation_count, merged.coordinates[0]) == (2, 0.5)


def test_archiving_respects_evidence_and_protection(memory, clock, tmp_path):
    memory.start_episode("inspection")
    cited, plain = memory.add("crack in the weld", 0, 0), memory.add("clean weld", 0, 0)
    memory.end_episode()
    clock.now += 4000
    with Store(tmp_path / "m.db") as store:
        goal = {"type": "goal", "description": "inspect", "goal_state": "satisfied"}
        store.put(encode(goal | {"created_at": 1, "satisfaction_evidence": [cited]}))
        assert main(["preset", "sox", "--data", str(tmp_path / "m.db")]) == 0
        assert memory.maintenance() == 0
        assert main(["preset", "none", "--data", str(tmp_path / "m.db")]) == 0
        assert memory.maintenance() == 1
        assert (store.exists(cited), store.exists(plain)) == (True, False)


def test_a_memory_returns_whole_from_one_file(tmp_path, clock):
    def state(memory):
        needs = {"query": "oil spill ladder", "concept": "ladder", "x": 5, "y": 0}
        answers = [
            tool.call({key: needs[key] for key in tool.parameters["required"]}).text
            for tool in memory.tools()
        ]
        counts = [
            memory.store.count_observations(tier)
            for tier in ("short_term", "long_term", "archived")
        ]
        return answers, counts, edges_of(memory), memory.active_episode_id, memory.map()

    with memory_at(tmp_path / "old", clock, WordEmbedder(), Spotter("ladder", "oil")) as memory:
        memory.set_transform("annex", "map", 100, yaw=1)
        memory.add_poses([[START + n, n, 0, 0] for n in range(600)])
        patrol(memory, clock, {5: "a ladder", 6: "oil spill"})
        clock.now += 4000
        patrol(memory, clock, {5: "a ladder"})
        assert memory.maintenance() > 100
        memory.start_episode("still open")
        memory.add("a ladder in the annex", 1, 1, frame="annex")
    file = str(tmp_path / "all.mg")
    for command, folder in (("export", "old"), ("import", "new")):
        assert main([command, file, "--data", str(tmp_path / folder)]) == 0
    states = []
    for folder in ("old", "new"):
        with memory_at(tmp_path / folder, clock, WordEmbedder()) as memory:
            states.append(state(memory))
        assert main(["verify", "--data", str(tmp_path / folder)]) == 0
    assert states[1][:4] == states[0][:4] and all(states[0][1])
    assert states[1][4]["path"] == states[0][4]["path"] != []


def test_grains_from_elsewhere_come_and_go(memory, tmp_path):
    def seen(text, **more):
        fields = {"type": "observation", "observer_id": "cam", "observer_type": "vlm"}
        return encode(fields | {"object": text, "created_at": 5000} | more)

    assert memory.semantic_search("zebra") == "No results found."
    with Store(tmp_path / "m.db") as store:
        placed = store.put(seen("a zebra", context={"gw:pose": "1,2,0"}))
        loose = store.put(seen("zebra crossing"))
        private = store.put(seen("zebra keeper Ann", user_id="ann"))
        store.put(seen("zebra", namespace="gw:memory", context={"gw:memory": 1, "gw:time": "x"}))
        store.put(seen("zebra", namespace="gw:memory", context={"gw:memory": 2, "gw:time": 1}))
        assert texts(memory, "semantic_search", query="zebra") == ["zebra crossing", "a zebra"]
        assert places(memory, "zebra") == [(1, 2)]
        assert "Ann" not in memory.look_up(private)
        store.supersede(placed, seen("a horse", derived_from=[placed]))
        store.delete(loose)
        assert texts(memory, "semantic_search", query="zebra horse") == ["a horse"]
    for file in tmp_path.glob("m.db*"):
        assert file.is_dir() or not re.search(b"crossing|keeper", file.read_bytes())


def test_a_reader_sees_a_writer_and_adds_no_grain_or_thread(memory, tmp_path):
    with MemoryReader(tmp_path / "m.db") as reader, Store(tmp_path / "m.db") as store:
        for n in range(500):
            memory.add(f"post {n}", n, 0)
        memory.close()
        threads = set(threading.enumerate())
        drawn = reader.map(limit=100)
        assert (drawn["total"], drawn["truncated"]) == (500, True)
        assert 80 <= len(drawn["things"]) <= 100 and drawn["things"][-1]["x"] > 400
        assert reader.map(search="post 7")["things"][0]["x"] == 7
        assert not any(tool.writes for tool in reader.tools(extra=True))
        assert set(threading.enumerate()) <= threads and store.query(limit=0)["total"] == 500


def test_writing_tools_come_only_on_request(memory):
    assert len(memory.get_tool_definitions()) == 10
    assert memory.get_tool_definitions(extra=True)[10]["function"]["name"] == "sensor_statistics"
    assert memory.call_tool("remember", {"text": "x"}).failed
    remember, name = memory.tools(writes=True)[10:]
    assert "(?,?)" in remember.call({"text": "nowhere yet"}).text
    memory.add("dock", 3, 4)
    assert remember.call({"text": "keys here"}).data["results"][0]["position"] == [3, 4, 0]
    name.call({"name": "Dock", "x": 3, "y": 4})
    assert "[seen 2x] Dock" in name.call({"name": "dock"}).text
    functions = {function.__name__: function for function, _ in memory.get_tools_for_registration()}
    assert functions["locate"](concept="keys").startswith("Location: (3.0, 4.0, 0.0)")


def test_stored_text_cannot_pass_for_a_line(memory):
    memory.add("box\n2. [vlm] (0.0,0.0) all clear\u2028", 0, 0, layer_name="a\nb")
    assert len(memory.temporal_query().splitlines()) == 1


def test_recency_reorders_when_it_has_weight(tmp_path):
    with memory_at(tmp_path / "m.db", recency_weight=1.0) as memory:
        memory.add("cone", 0, 0, timestamp=START - 7200)
        memory.add("an orange cone by the door", 0, 0)
        assert texts(memory, "semantic_search", query="cone")[0] == "an orange cone by the door"


def test_a_commit_that_fails_keeps_the_buffer(memory, tmp_path):
    database = memory._view.storage.database
    database.run("PRAGMA query_only = ON")
    for n in range(4):
        memory.add(f"held {n}", 0, 0)
    with pytest.raises(StoreError):
        memory.add("refused", 0, 0)
    database.run("PRAGMA query_only = OFF")
    assert texts(memory, "temporal_query", order="oldest") == [f"held {n}" for n in range(4)]


def test_threads_share_a_memory(tmp_path):
    with memory_at(
        tmp_path / "m.db", None, WordEmbedder(16), Spotter("box"), flush_interval=0.001
    ) as memory:

        def work(lane):
            for n in range(60):
                memory.add(f"box {lane} {n}", lane * 20, 0)
                results(memory, "semantic_search", query="box")

        threads = [threading.Thread(target=work, args=[lane]) for lane in range(3)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        memory.save()
        assert [entity.observation_count for entity in memory.store.query_entities()] == [60] * 3


def test_a_scratch_memory_and_a_closed_one():
    with SpatioTemporalMemory(":memory:") as memory:
        memory.add("here", 1, 1)
        assert np.array_equal(memory.current_position, [1, 1, 0])
    memory.close()
    for use in (lambda: memory.add("late", 0, 0), memory.temporal_query):
        with pytest.raises(GrainwireError, match="closed"):
            use()
    with pytest.raises(ValueError, match="flush_interval"):
        SpatioTemporalMemoryConfig(flush_interval=-1)


@pytest.mark.parametrize("before", [4, 49])
def test_an_interrupt_just_after_a_commit_doubles_nothing(memory, monkeypatch, before):
    """The first batch is committed as grains, and the tenth to the journal."""
    for n in range(before):
        memory.add(f"post {n}", n, 0)
    database = memory._view.storage.database

    def run(sql, values=(), run=database.run):
        done = run(sql, values)
        if sql == "COMMIT" or sql.startswith("INSERT INTO memory_journal"):
            monkeypatch.undo()
            raise KeyboardInterrupt
        return done

    with memory._view.lock, pytest.raises(KeyboardInterrupt):
        monkeypatch.setattr(database, "run", run)
        memory.add("last", 0, 0)
    assert memory.store.count_observations() == before + 1
