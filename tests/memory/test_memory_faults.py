"""One test for each way in which eMEM 0.3.0 answers wrongly."""

import json
import math
import re
import subprocess
import sys

import numpy as np
import pytest

from grainwire import Store
from grainwire.cli import main
from grainwire.memory.wording import shown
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
from support.site import wait_for

SPILL = "oil spill on the floor"


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(params=["words", "words and vectors"])
def memory(request, tmp_path, clock):
    embedder = WordEmbedder() if "vectors" in request.param else None
    with memory_at(tmp_path / "m.db", clock, embedder) as opened:
        yield opened


def test_what_was_flushed_survives_a_kill_and_is_searchable(tmp_path):
    program = (
        "import os, sys, grainwire\n"
        "memory = grainwire.SpatioTemporalMemory(sys.argv[1])\n"
        "for n in range(503): memory.add(f'sofa number{n}', n, 0)\n"
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "m.db"]).returncode == -9
    with Store(tmp_path / "m.db") as store:
        assert store.query(limit=0)["total"] >= 500
    assert main(["verify", "--data", str(tmp_path / "m.db")]) == 0
    with memory_at(tmp_path / "m.db", embedder=WordEmbedder()) as memory:
        assert memory.store.count_observations() >= 500
        assert len(texts(memory, "semantic_search", query="couch", n_results=600)) >= 500
        assert texts(memory, "semantic_search", query="number499")[0] == "sofa number499"


def test_one_add_and_then_silence_is_flushed(tmp_path):
    with (
        memory_at(tmp_path / "m.db", flush_interval=0.05) as memory,
        Store(tmp_path / "m.db") as store,
    ):
        address = memory.add("a lone cone", 1, 2)
        wait_for(lambda: store.exists(address))
        assert store.get(address)["object"] == "a lone cone"


def test_filters_apply_before_ranking(tmp_path):
    chance = np.random.default_rng(0)
    vectors, points = chance.normal(size=(3000, 48)), chance.uniform(0, 60, (3000, 2))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    times, layers = START + np.arange(3000), np.arange(3000) % 50
    with memory_at(tmp_path / "m.db", flush_batch_size=500) as memory:
        ids = [
            memory.add("thing", *point, timestamp=time, layer_name=f"l{layer}", embedding=vector)
            for point, time, layer, vector in zip(points, times, layers, vectors, strict=True)
        ]
        for query in chance.normal(size=(10, 48)):
            for keywords, passes in (
                ({}, times > 0),
                ({"layer": "l7"}, layers == 7),
                ({"time_range": (START + 2400, START + 3000)}, times >= START + 2400),
                (
                    {"spatial_center": (30, 30), "spatial_radius": 5},
                    np.hypot(*(points - 30).T) <= 5,
                ),
            ):
                best = np.argsort(np.where(passes, -(vectors @ query), np.inf))[:10]
                found = memory.store.semantic_search_by_vector(query, 10, **keywords)
                assert [node.id for node in found] == [ids[row] for row in best]


def test_locate_goes_to_the_best_evidence(memory, clock):
    seen = patrol(memory, clock, {70: SPILL, 10: "drum of oil on a rack", 30: "the floor is dusty"})
    assert places(memory, "oil spill") == [seen[SPILL][1]]
    assert memory.locate("oil spill").startswith("Location: (30.0, 20.0, 0.0)\nRadius: 1.0m\n")


def test_locate_gives_both_chargers_though_one_was_seen_far_more(memory):
    memory.add("a charger by the far wall", 40, 20)
    for _ in range(300):
        memory.add("charger", 2, 3)
    assert places(memory, "charger") == [(2, 3), (40, 20)]
    assert re.findall(r"Location: \((.*)\)", memory.locate("charger")) == [
        "2.0, 3.0, 0.0",
        "40.0, 20.0, 0.0",
    ]


def test_a_common_word_counts_where_it_is_a_label(memory):
    for x, text in enumerate(["rack A", "rack B", "IT room", "room 101", "a can of paint"]):
        memory.add(text, x * 10, 0)
    assert [places(memory, name) for name in ("rack A", "IT room")] == [[(0, 0)], [(20, 0)]]
    assert places(memory, "where did I see the paint?") == [(40, 0)]


def test_what_was_never_seen_is_not_located(memory, clock):
    patrol(memory, clock)
    assert memory.locate("giraffe") == "Could not locate: no matching memories found."
    assert memory.locate("the tidy giraffe") == "Could not locate: no matching memories found."
    assert memory.recall("giraffe") == "No memories found for: giraffe"


def test_search_needs_no_embedder(tmp_path):
    with memory_at(tmp_path / "m.db") as memory:
        for text in ("Two red chairs", "A café table", "红色的椅子", "Forklift charging"):
            memory.add(text, 0, 0)
        assert texts(memory, "semantic_search", query="where is the chair?") == ["Two red chairs"]
        assert texts(memory, "semantic_search", query="CAFE") == ["A café table"]
        assert texts(memory, "semantic_search", query="椅子") == ["红色的椅子"]
        assert texts(memory, "semantic_search", query='charge" OR (NEAR *') == ["Forklift charging"]
        assert memory.semantic_search("???") == "No results found."


@pytest.mark.parametrize("llm", [None, Spotter()])
def test_a_rare_event_keeps_its_place_and_time_through_archiving(tmp_path, clock, llm):
    with memory_at(tmp_path / "m.db", clock, WordEmbedder(), llm) as memory:
        address, place, time = patrol(memory, clock, {70: SPILL})[SPILL]
        clock.now += 4000
        assert memory.maintenance() == 150
        assert memory.store.get_observation(address).tier == "archived"
        assert places(memory, "oil spill") == [place]
        for tool in ("search_gists", "semantic_search"):
            line = memory.dispatch_tool_call(tool, {"query": "oil spill"}).splitlines()[0]
            assert "(30.0,20.0)" in line and f"{SPILL} [{shown(time)}]" in line
        assert SPILL in memory.spatial_query(*place, radius=0.5)
        assert SPILL in memory.temporal_query(time_after=time - 1, time_before=time + 1)
        assert "[battery] battery at 71% (1.1h ago)" in memory.body_status()


def test_a_long_captions_news_a_spike_and_an_identifier_survive_archiving(memory, clock):
    caption = "Tall shelving holds many cardboard boxes under bright lights. " * 9
    memory.start_episode("round")
    for n in range(40):
        memory.add(caption + "There is an oil spill." * (n == 3), n / 4, 0, source_type="cam")
        memory.add(f"methane {9000 if n == 7 else 400 + n} ppm", n / 4, 0, layer_name="gas")
        memory.add(f"scanned pallet P{1000 + n}", n, 50)
    memory.end_episode()
    clock.now += 4000
    assert memory.maintenance() == 120
    assert places(memory, "oil spill") == [(0.8, 0)]
    assert places(memory, "9000") == [(1.8, 0)]
    assert [places(memory, f"P{1000 + n}") for n in range(40)] == [[(n, 50)] for n in range(40)]
    assert "oil spill" in memory.temporal_query(source_type="cam")
    memory.add("fresh", 0, 0)
    assert "Older ones are archived" in memory.temporal_query(order="oldest", n_results=1)


def test_entities_have_their_own_place_and_count(tmp_path, clock):
    with memory_at(tmp_path / "m.db", clock, llm=Spotter("forklift", "ladder")) as memory:
        for lap in range(12):
            for x in range(0, 40, 5):
                seen = {5: "a forklift", 25: "a ladder", 35: "another ladder"}.get(x, "bare floor")
                memory.add(seen, x, 20 * (x == 35), timestamp=START + lap)
        memory.save()
        found = {
            (e.name, *e.coordinates[:2], e.observation_count) for e in memory.store.query_entities()
        }
        assert found == {("forklift", 5, 0, 12), ("ladder", 25, 0, 12), ("ladder", 35, 20, 12)}
        assert "[entity/thing] (5.0,0.0) [seen 12x] forklift" in memory.entity_query(name="FORK")


@pytest.mark.parametrize(
    "bad",
    [
        {"x": math.nan},
        {"y": math.inf},
        {"z": None},
        {"timestamp": math.nan},
        {"timestamp": START * 1000},
        {"confidence": 2},
        {"text": None},
        {"layer_name": ""},
        {"metadata": {"f": object()}},
        {"embedding": [math.nan] * 128},
    ],
)
def test_a_bad_add_is_refused_at_once_and_costs_nothing_else(tmp_path, bad):
    with memory_at(tmp_path / "m.db") as memory:
        memory.add("before", 0, 0)
        with pytest.raises(ValueError, match=f"{next(iter(bad))}"):
            memory.add(**{"text": "bad", "x": 1, "y": 1} | bad)
        memory.add("after", 0, 0)
        assert texts(memory, "temporal_query") == ["after", "before"]


def test_numpy_values_are_accepted(memory):
    metadata = {"box": np.arange(2), "p": np.float32(0.5), "ok": np.bool_(1), np.int64(3): None}
    address = memory.add(np.str_("cone"), np.float32(1.5), np.int64(2), metadata=metadata)
    node = memory.store.get_observation(address)
    assert node.metadata == {"box": [0, 1], "p": 0.5, "ok": True, "3": None}
    assert (node.text, list(node.coordinates)) == ("cone", [1.5, 2, 0])


def test_two_maps_are_kept_apart(memory):
    memory.start_episode("both floors")
    for _ in range(3):
        memory.add("a desk", 1, 1)
        memory.add("a desk upstairs", 1, 1, frame="floor2")
    memory.end_episode()
    assert set(texts(memory, "spatial_query", x=1, y=1)) == {"a desk"}
    assert set(texts(memory, "spatial_query", x=1, y=1, frame="floor2")) == {"a desk upstairs"}
    assert {gist.frame for gist in memory.store.get_recent_gists()} == {"map", "floor2"}
    found = memory.call_tool("locate", {"concept": "desk"}).data["places"]
    assert [place["frame"] for place in found] == ["map", "floor2"]
    assert "a desk upstairs (frame floor2)" in memory.temporal_query()
    assert "The frames are: floor2, map" in memory.spatial_query(1, 1, frame="attic")


def test_near_ignores_height_and_has_a_default_radius(memory):
    memory.add("lamp overhead", 10, 10, 4)
    memory.add("lamp far off", 30, 10)
    memory.add_entity("lamp", 10, 10, 4)
    near = {"near_x": 10, "near_y": 10}
    assert texts(memory, "temporal_query", **near, spatial_radius=1) == ["lamp overhead"]
    assert texts(memory, "entity_query", **near, spatial_radius=1) == ["lamp"]
    assert set(texts(memory, "semantic_search", query="lamp", **near)) == {"lamp", "lamp overhead"}
    assert "Within 5m" in memory.temporal_query(**near)


def test_a_restart_resumes_pose_and_episodes(tmp_path, clock):
    with memory_at(tmp_path / "m.db", clock) as memory:
        parent = memory.start_episode("shift")
        child = memory.start_episode("fetch", parent_episode_id=parent)
        memory.add("shelf", 3, 4)
        memory.add_body_state("battery 50%", "battery")
    with memory_at(tmp_path / "m.db", clock) as memory:
        assert (memory.active_episode_id, list(memory.current_position)) == (child, [3, 4, 0])
        assert memory.end_episode() == child
        assert memory.store.get_observation(memory.add("door", 5, 6)).episode_id == parent
        assert (memory.end_episode(), memory.end_episode()) == (parent, None)
        clock.now += 4000
        assert memory.maintenance() == 2
    with memory_at(tmp_path / "m.db", clock) as memory:
        assert [episode.status for episode in memory.store.list_episodes()] == ["completed"] * 2
        assert memory.get_current_context().startswith("Position: (5.0, 6.0)")


@pytest.mark.parametrize(
    "arguments",
    [
        {"time_after": "2026-01-15T09:59:00Z"},
        {"time_after": "2026-01-15 10:59:00+0100"},
        {"time_after": START - 60},
        {"time_after": (START - 60) * 1000},
        {"time_after": "an hour and 5 minutes ago"},
        {"time_after": "09:30"},
        {"n_results": "1"},
        {"n_results": 1.0, "layer": None, "order": "Newest", "near_x": "null", "colour": None},
        {"limit": 1},
        {"last_n_minutes": "3"},
        '{"n_results": 1}',
    ],
)
def test_a_models_arguments_are_understood(tmp_path, arguments):
    with memory_at(tmp_path / "m.db") as memory:
        memory.add("old", 0, 0, timestamp=START - 9000)
        memory.add("new", 0, 0)
        found = memory.call_tool("temporal_query", arguments).data["results"]
        assert [result["text"] for result in found] == ["new"]


def test_other_arguments_get_a_short_message_to_act_on(memory):
    for tool, arguments, hint in [
        ("temporal_query", {"n_result": 3}, "Did you mean n_results?"),
        ("temporal_query", {"time_after": "whenever"}, "such as -10m"),
        ("temporal_query", {"order": "up"}, "newest, oldest"),
        ("temporal_query", {"near_x": 1}, "near_x and near_y together"),
        ("temporal_query", {"n_results": 2.5}, "a whole number"),
        ("temporal_query", "[1", "one JSON object"),
        ("spatial_query", {"x": "NaN", "y": 1}, "x must be a number"),
        ("locate", {}, "give concept"),
        ("locate", {"concept": "x" * 100_000}, "longer than"),
        ("fly", {}, "Unknown tool: fly"),
    ]:
        answer = memory.call_tool(tool, arguments)
        assert answer.failed and hint in answer.text and len(answer.text) < 250


def test_a_stray_key_is_ignored_aloud_but_not_in_a_programs_own_call(memory):
    memory.add("cone", 1, 1)
    answer = memory.dispatch_tool_call("spatial_query", {"x": 1, "y": 1, "reason": "curious"})
    assert "cone" in answer and answer.endswith("(ignored 'reason')")
    with pytest.raises(ValueError, match="'reason' is not a parameter"):
        memory.spatial_query(1, 1, reason="curious")


def test_a_model_that_invents_a_layer_is_told_the_real_ones(memory):
    memory.add("cone", 1, 1, layer_name="vlm")
    assert memory.dispatch_tool_call("temporal_query", {"layer": "room"}).endswith("such as: vlm)")
    assert "no layer" not in memory.dispatch_tool_call("temporal_query", {"layer": "vlm"})
    assert memory.temporal_query(layer="room") == "No observations found."


def test_time_zero_is_as_given_and_today_starts_at_midnight(memory):
    zero = memory.add("epoch", 0, 0, timestamp=0)
    memory.add("last night", 0, 0, timestamp=START - 10 * 3600 - 1)
    memory.add("dawn", 0, 0, timestamp=START - 4 * 3600)
    assert memory.store.get_observation(zero).timestamp == 0
    assert texts(memory, "temporal_query", time_after="today") == ["dawn"]
    assert texts(memory, "temporal_query", time_before="0") == ["epoch"]


def test_every_answer_cites_addresses_and_fits_its_budget(memory):
    memory.start_episode("long")
    for n in range(60):
        memory.add(f"crate {n} " + "word " * 400, n % 3, 0, layer_name=f"layer{n % 4}")
    memory.add_body_state("fine " * 500, "joints")
    memory.add_entity("crate", 0, 0)
    memory.end_episode()
    needs = {"query": "crate", "concept": "crate", "x": 0, "y": 0}
    for definition in memory.get_tool_definitions():
        name, parameters = definition["function"]["name"], definition["function"]["parameters"]
        arguments = {key: needs[key] for key in parameters["required"]}
        arguments |= {"n_results": 60} if "n_results" in parameters["properties"] else {}
        for budget in (None, 1000, 200):
            answer = memory.call_tool(name, arguments | {"max_chars": budget})
            assert len(answer.text) <= (budget or 6000)
            json.dumps(answer.data, allow_nan=False)
            cited = re.search(r"#([0-9a-f]{10})\b", answer.text)[1]
            assert memory.call_tool("look_up", {"address": cited}).data["address"].startswith(cited)
    assert "more left out" in memory.temporal_query(n_results=60)
    assert len(results(memory, "temporal_query", n_results=60)) == 60
