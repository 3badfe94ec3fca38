"""The memory's tools: the hub answers as the gateway does, and over the whole fleet."""

import numpy as np
import psycopg
import pytest

from grainwire import encode
from grainwire.memory.reader import MemoryReader
from grainwire.oms.errors import GrainwireError
from grainwire.serve.catalogue import Catalogue
from grainwire.store.postgres.administration import add_server
from grainwire.store.postgres.connection import HubUrl
from support.fleet_views import AIR, ODOMETRY, ZERO, Board, host_reading, reader_url
from support.memories import fact
from support.robot import START, Clock, Spotter, WordEmbedder, memory_at, patrol, results, texts

EVENTS = {10: "an oil spill by the forklift", 50: "a blue couch", 90: "Café lights are off"}
QUESTIONS = [
    ("semantic_search", {"query": "oil spills"}),
    ("semantic_search", {"query": "sofa"}),
    ("semantic_search", {"query": "off"}),
    ("semantic_search", {"query": "cafe"}),
    ("semantic_search", {"query": "tidy drums", "near_x": 20, "near_y": 0, "spatial_radius": 9}),
    ("semantic_search", {"query": "rack crates", "time_after": START + 200, "layer": "vlm"}),
    ("semantic_search", {"query": "cellar temperature"}),
    ("spatial_query", {"x": 10.2, "y": 0.1, "radius": 4}),
    ("spatial_query", {"x": 0.2, "y": 0.1, "radius": 3, "frame": "dock"}),
    ("temporal_query", {}),
    ("temporal_query", {"time_before": START + 30, "order": "oldest", "layer": "vlm"}),
    ("episode_summary", {}),
    ("episode_summary", {"task_name": "PATROL"}),
    ("get_current_context", {}),
    ("search_gists", {"query": "forklift"}),
    ("entity_query", {}),
    ("entity_query", {"name": "fork"}),
    ("locate", {"concept": "oil spill"}),
    ("recall", {"query": "blue couch"}),
    ("locate", {"concept": "where did I last see tidy pallets?"}),
    ("locate", {"concept": "where was the temperature highest?"}),
    ("body_status", {}),
    ("list_sensors", {}),
    ("sensor_statistics", {"sensor": "temperature"}),
]


def reading(place, embedder=None):
    return MemoryReader(place, embedder, None, Clock(START + 600))


def remember(station, *notes, embedder=None):
    with memory_at(station.data, None, embedder) as memory:
        added = [memory.add(text, n, 0, timestamp=START + n) for n, text in enumerate(notes)]
    station.sync()
    return added


def seen(text, **more):
    fields = {"type": "observation", "observer_id": "camera", "observer_type": "camera"}
    return encode(fields | {"object": text, "created_at": int(START * 1000)} | more)


@pytest.mark.parametrize(
    ("spread", "embedder"),
    [(False, None), (False, WordEmbedder()), (True, WordEmbedder())],
    ids=["words", "vectors", "a data server"],
)
def test_every_tool_answers_as_on_the_gateway(fleet, request, spread, embedder):
    if spread:
        server = request.getfixturevalue("spare_servers")[0]
        add_server(fleet.hub.database, "east", HubUrl(server.new_database()))
    north, clock = fleet.gateway("north"), Clock()
    Board(north, "probe", pose="10,1,0").record([(AIR, n, 2000 + n) for n in range(50)])
    with memory_at(north.data, clock, embedder, Spotter("forklift", "couch")) as memory:
        memory.set_transform("dock", "map", 5, 0)
        north.sync()
        memory.set_transform("dock", "map", 30, 20)
        spill = patrol(memory, clock, EVENTS)[EVENTS[10]][0]
        memory.add("a NUL \0 at no distance", 1e-200, 0, layer_name="x" * 250)
    north.sync()
    url = reader_url(fleet)
    with reading(north.data, embedder) as local, reading(url, embedder) as hub:
        more = [("look_up", {"address": spill[:10]}), ("temporal_query", {"layer": "x" * 250})]
        for tool, arguments in [*QUESTIONS, *more, ("spatial_query", {"x": 0, "y": 0})]:
            own, answer = local.call_tool(tool, arguments), hub.call_tool(tool, arguments)
            assert not answer.failed and answer.text == own.text, (tool, arguments)
            scores = [[r.get("score") for r in a.data.get("results", ())] for a in (own, answer)]
            assert scores[1] == pytest.approx(scores[0], abs=2e-3)
        drawn, own = hub.map(), local.map()
        assert drawn == own and drawn["total"] > 120
        assert 10 < len(hub.map(limit=40)["things"]) <= 41
        assert hub.embedder_name == local.embedder_name
    with memory_at(north.data, clock) as local, memory_at(url, clock) as hub:
        for tier in (None, "short_term", "long_term", "archived"):
            assert hub.store.count_observations(tier) == local.store.count_observations(tier)
        assert hub.store.get_observation(spill).tier == local.store.get_observation(spill).tier
        for tier in ("short_term", "long_term"):
            waiting = [m.store.get_observations_for_consolidation(2e9, tier) for m in (local, hub)]
            assert [node.id for node in waiting[0]] == [node.id for node in waiting[1]] != []
        assert sorted(map(repr, hub.store.get_edges())) == sorted(
            map(repr, local.store.get_edges())
        )
    assert not fleet.faults()


def test_one_memory_over_two_gateways(fleet, north, south):
    remember(north, "a red door", "a ladder")
    remember(south, "a green door")
    for value, station in ((1000, north), (2000, south)):
        Board(station, "probe", pose="0,0,0").record([(AIR, 1, value)])
        station.store.put(seen("a door that both have seen"))
        station.sync()
    with reading(fleet.url) as hub:
        doors = ["a door that both have seen", "a green door", "a red door"]
        assert sorted(texts(hub, "semantic_search", query="doors")) == doors
        assert hub.map(search="ladder")["things"][0]["text"] == "a ladder"
        said = hub.spatial_query(0, 0, radius=0.5)
        assert "probe@north/air (cellar): 10.00" in said and "probe@south/air" in said
        assert (
            results(hub, "sensor_statistics", sensor="air", device="probe@south")[0]["mean"] == 20
        )
        south.store.supersede(south.store.put(seen(doors[0])), fact())
        south.sync()
        assert sorted(texts(hub, "semantic_search", query="doors")) == doors[1:]
    with Catalogue(reader_url(fleet), writes=True) as catalogue:
        assert not any(tool.writes for tool in catalogue.tools)
        for name in ("list_goals", "list_safety_rules", "list_sensors"):
            assert not catalogue.call(name).failed


def test_filters_come_before_ranking(fleet, north):
    with memory_at(north.data, None, WordEmbedder()) as memory:
        for n in range(300):
            memory.add("a couch", 0, 0, timestamp=START + n)
        memory.add("a wall behind an old and very dusty couch", 50, 50)
    north.sync()
    with reading(reader_url(fleet), WordEmbedder()) as hub:
        (found,) = texts(
            hub, "semantic_search", query="sofa", near_x=50, near_y=50, spatial_radius=1
        )
        assert found.startswith("a wall")


def test_erasure_reaches_entries_and_vectors_and_nothing_private_is_filed(fleet, north):
    north.store.put(seen("Ann is asleep", user_id="ann"))
    one, two, _ = remember(north, "a couch", "a puddle", "a wall", embedder=WordEmbedder())
    filed = "SELECT words::text, cardinality(embedding) FROM grainwire.memories ORDER BY id"
    assert fleet.sql(filed) == [("'a' 'couch'", 128), ("'a' 'puddl'", 128), ("'a' 'wall'", 128)]
    north.store.delete(one)
    north.sync()
    fleet.store.delete(two)
    assert fleet.sql(filed) == [("'a' 'wall'", 128)] and not fleet.faults()
    with reading(fleet.url) as hub:
        assert texts(hub, "temporal_query") == ["a wall"]


def test_a_gateway_writes_only_its_own_entries_and_verify_checks_them(fleet, north, south):
    (address,) = remember(south, "a couch", embedder=WordEmbedder())
    south.count(0, 1)
    south.sync()
    for table in ("grainwire.memories", f"{south.member.schema}.memories"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            north.sql(f"UPDATE {table} SET x = 9")
    assert north.sql("UPDATE grainwire.models SET vectors = 0") == 0
    assert north.sql("UPDATE grainwire.stays SET last_ms = 0") == 0
    south.sql(f"UPDATE {south.member.schema}.memories SET words = 'fire'")
    assert fleet.faults() == [f"south: the memory's words for {address} are not those of its grain"]
    south.sql(f"UPDATE {south.member.schema}.memories SET x = 9")
    assert "is not what its grain says" in fleet.faults()[0]
    south.sql(f"UPDATE {south.member.schema}.memories SET entry = 'torn'")
    with reading(fleet.url) as hub:
        assert "`grainwire verify` says which" in hub.dispatch_tool_call("temporal_query")


def test_vectors_follow_a_gateway_s_change_of_model(fleet, north):
    remember(north, "a couch", "a wall")
    url = reader_url(fleet)
    for seed in (0, 1):
        remember(north, "a door", embedder=WordEmbedder(seed=seed))
        with reading(url, WordEmbedder(seed=seed)) as hub:
            assert texts(hub, "semantic_search", query="sofa")[0] == "a couch"
        with reading(url, WordEmbedder(seed=7)) as hub:
            said = hub.semantic_search("wall")
            assert "a wall" in said and "not from this embedding model" in said


def test_the_owner_embeds_what_gateways_did_not_and_may_change_the_model(fleet, north, south):
    remember(north, "a wall", embedder=WordEmbedder())
    remember(south, "a couch")
    url, wider = reader_url(fleet), WordEmbedder(dim=200)
    with reading(url, WordEmbedder()) as hub:
        assert texts(hub, "semantic_search", query="couch")[0] == "a couch"
        assert "a couch" not in texts(hub, "semantic_search", query="sofa")
        with reading(fleet.url, WordEmbedder()) as owner:
            assert texts(owner, "semantic_search", query="sofa")[0] == "a couch"
        assert texts(hub, "semantic_search", query="sofa")[0] == "a couch"
    with memory_at(fleet.url, None, wider) as memory:
        assert texts(memory, "semantic_search", query="sofa")[0] == "a couch"
    remember(north, "a puddle", embedder=WordEmbedder())
    sizes = "SELECT cardinality(embedding) FROM grainwire.memories ORDER BY 1"
    assert fleet.sql(sizes) == [(200,), (200,), (None,)]
    memory_at(fleet.url, None, wider).close()
    with reading(url, wider) as hub:
        assert texts(hub, "semantic_search", query="spill")[0] == "a puddle"
    fleet.sql("DELETE FROM grainwire.models WHERE gateway = 0")
    north.sync()
    with reading(url, WordEmbedder()) as hub:
        assert texts(hub, "semantic_search", query="spill")[0] == "a puddle"


def test_a_caller_s_own_vectors_arrive(fleet, north):
    with memory_at(north.data) as memory:
        for text, vector in (("east", [1, 0, 1e-42]), ("north", [0, 1, 0])):
            memory.add(text, 0, 0, embedding=vector)
    north.sync()
    with memory_at(fleet.url) as hub:
        found = hub.store.semantic_search_by_vector(np.array([0.1, 1, 1e-42]), n_results=2)
        assert [node.text for node in found] == ["north", "east"]


def test_without_pgvector_words_still_find(fleet, north):
    fleet.sql("DROP EXTENSION vector")
    remember(north, "a couch", embedder=WordEmbedder())
    with memory_at(fleet.url, None, WordEmbedder()) as hub:
        said = hub.semantic_search("couch")
    assert "a couch" in said and "by words only" in said
    fleet.sql("CREATE EXTENSION vector")
    with reading(fleet.url, WordEmbedder()) as hub:
        assert texts(hub, "semantic_search", query="sofa") == ["a couch"]


def test_writing_to_the_hub_s_memory_is_refused_in_one_line(fleet, north):
    with memory_at(fleet.url, None, None, Spotter()) as memory:
        for write in (
            lambda: memory.add("a couch", 0, 0),
            lambda: memory.add_body_state("low", "battery"),
            lambda: memory.add_entity("couch", 0, 0),
            lambda: memory.add_pose(0, 0, timestamp=ZERO),
            lambda: memory.start_episode("patrol"),
            lambda: memory.set_transform("dock", "map"),
            lambda: memory.mount("probe"),
            memory.end_episode,
            memory.consolidate_time_window,
            memory.maintenance,
        ):
            with pytest.raises(GrainwireError, match=r"^a hub's memory can only be read[^\n]*$"):
                write()
    assert fleet.store.query()["total"] == 0


@pytest.mark.parametrize("poses_from", ["add_pose", "a board"])
def test_two_robots_keep_their_own_poses_mounts_and_bodies(fleet, north, south, poses_from):
    for y, station in ((10, north), (50, south)):
        board = Board(station, "probe")
        board.record([(AIR, 5, y * 100)])
        station.store.put(host_reading(y, 5))
        if poses_from == "a board":
            Board(station, "wheels").record([(ODOMETRY, n, n, y, 0) for n in range(10)])
        with memory_at(station.data) as memory:
            if poses_from == "add_pose":
                memory.add_poses([(ZERO + n, n, y, 0) for n in range(10)])
            memory.set_transform("mast", "base_link", 0, y / 10)
            memory.mount("probe", frame="mast")
            memory.mount("wrist", 1, 0)
            memory.add_body_state(f"{y}%", "battery", timestamp=ZERO + y / 10)
        station.sync()
    with reading(reader_url(fleet)) as hub:
        placed = results(hub, "spatial_query", x=5, y=30, radius=26)
        assert {one["text"].split()[0]: one["position"][:2] for one in placed} == {
            "probe@north/air": [5, 11],
            "probe@south/air": [5, 55],
            "@north/wrist:": [6, 10],
            "@south/wrist:": [6, 50],
        }
        assert "10%" in (said := hub.body_status()) and "[battery@south] 50%" in said
        assert texts(hub, "temporal_query", layer="battery") == ["50%", "10%"]
        assert texts(hub, "temporal_query", layer="battery@north") == ["10%"]
    with memory_at(fleet.url, body_frame="base_link@south") as hub:
        assert hub.current_position.tolist() == [9, 50, 0]
