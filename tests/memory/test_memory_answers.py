"""The last sighting, near misses, and where a reading was highest."""

import math
import re
from dataclasses import replace

import pytest

from grainwire.memory.questions import question_in
from support import needs
from support.commands import succeed
from support.robot import START, Clock, memory_at, places, results, texts
from support.season import MARCH, Plot

NOW = START + 3600
SINK = "a kitchen counter with a toaster, some bread and a red cup next to the sink"
LAST = "Where did I last see the red cup?"


@pytest.fixture(scope="module")
def minilm():
    return needs.minilm()


def first_place(memory, concept, **arguments):
    return memory.call_tool("locate", {"concept": concept, **arguments}).data["places"][0]


@pytest.fixture(params=["words", "minilm"])
def kitchen(request):
    embedder = request.getfixturevalue("minilm") if request.param == "minilm" else None
    with memory_at(":memory:", Clock(NOW), embedder) as memory:
        for x in (0, 10, 20):
            memory.add("red cup", x, 0, timestamp=START + x)
        memory.add(SINK, 30, 0, timestamp=NOW - 5)
        memory.add("blue cup", 40, 0, timestamp=NOW - 2)
        memory.add("red bowl", 50, 0, timestamp=NOW - 2)
        yield memory


def test_the_last_sighting_comes_first_when_it_is_asked_for(kitchen):
    assert places(kitchen, LAST)[:4] == [(30, 0), (20, 0), (10, 0), (0, 0)]
    assert places(kitchen, "red cup", latest="true")[0] == (30, 0)
    assert places(kitchen, "red cup")[0] == places(kitchen, LAST, latest=False)[0] == (20, 0)
    assert places(kitchen, LAST, time_before="-1m")[0] == (20, 0)
    assert (40, 0) not in places(kitchen, "red cup")
    assert re.findall(r"Last seen: (.*\))", kitchen.locate(LAST))[:2] == [
        "2026-01-15 10:59:55 (5s ago)",
        "2026-01-15 10:00:20 (60min ago)",
    ]
    assert texts(kitchen, "semantic_search", query=LAST, n_results=2) == [SINK, "red cup"]
    recalled = kitchen.recall("red cup", latest=True)
    assert "location (30.0, 0.0)" in recalled and "(5s ago)" in recalled
    assert "  (20.0, 0.0) Last seen: 2026-01-15 10:00:20" in recalled
    listed = {d["function"]["name"]: d["function"] for d in kitchen.get_tool_definitions(True)}
    assert listed["locate"]["parameters"]["properties"]["latest"]["type"] == "boolean"


def test_a_synonym_leads_to_the_last_sighting_too(minilm):
    with memory_at(":memory:", Clock(NOW), minilm) as memory:
        memory.add("red cup", 0, 0, timestamp=START)
        memory.add(SINK, 30, 0, timestamp=NOW - 5)
        assert places(memory, "Where did I last see the red mug?") == [(30, 0), (0, 0)]


def test_no_crowd_of_better_matches_hides_the_last_sighting():
    with memory_at(":memory:", Clock(NOW), flush_batch_size=500) as memory:
        for n in range(300):
            memory.add("red cup", n % 10 * 10, 0, timestamp=START + n)
            memory.add(["red box", "blue cup"][n % 2], 90, 0, timestamp=NOW - 1)
        last = memory.add(SINK, 91, 0, timestamp=NOW - 5)
        place = first_place(memory, "red cup")
        assert (place["position"], place["last_seen"]) == ([90, 0, 0], NOW - 5)
        assert place["last_seen_address"] == last
        assert places(memory, LAST) == [(91, 0), (80, 0), (70, 0), (60, 0), (50, 0)]
        found = results(memory, "semantic_search", query=LAST, n_results=3)
        assert [result["time"] for result in found] == [NOW - 5, START + 299, START + 298]


def test_the_last_sighting_outlives_archiving():
    with memory_at(":memory:", clock := Clock()) as memory:
        for x, text in ((0, "red cup"), (30, SINK)):
            clock.now += 100
            memory.start_episode("round")
            memory.add(text, x, 0)
            memory.end_episode()
        clock.now += 9000
        assert memory.maintenance() == 2
        assert (places(memory, LAST)[0], first_place(memory, LAST)["last_seen"]) == (
            (30, 0),
            START + 200,
        )
        assert results(memory, "search_gists", query="red cup")[0]["position"] == [0, 0, 0]
        assert results(memory, "search_gists", query=LAST)[0]["position"] == [30, 0, 0]


def test_only_a_question_about_the_last_sighting_is_taken_for_one():
    for text in (
        "where was the cup last seen",
        "Where was the cup last?",
        "last known position of the cup",
        "When did you most recently spot the cup?",
        "the last time I saw the cup",
        "where is the cup right now?",
        "我最后一次看到杯子在哪里",
    ):
        assert question_in(text).wants_latest, text
    for text in ("the last rack", "the cup that fell last week", "a red saw", "elastic band"):
        assert question_in(text) == (text, False)


PAIRS = [  # what is asked, what was seen, what that lacks, and what it says instead
    ("green cup", "a red cup on the table", ["green"], ["red"]),
    ("green cup", "a red cup on the green table", ["green"], ["red"]),
    ("green cup", "a cup on the green table", ["green"], []),
    ("rack 3", "rack 7 holds 3 boxes", ["3"], ["7"]),
    ("two chairs", "three chairs", ["two"], ["three"]),
    ("dock A", "dock B", ["a"], ["b"]),
    ("pallet P1012", "pallet P1013", ["p1012"], ["p1013"]),
    ("left door", "the door on the right", ["left"], ["right"]),
    ("north exit", "south exit", ["north"], ["south"]),
    ("open door", "the door is closed", ["open"], ["closed"]),
    ("red bowl", "a red cup", ["bowl"], []),
    ("cat", "a dog", ["cat"], []),
    ("grüne Tasse", "rote Tasse", ["grüne"], []),
    ("mug", "a cup", ["mug"], []),
    ("sofa", "a couch", ["sofa"], []),
    ("fridge", "refrigerator", ["fridge"], []),
    ("green cup", "the cup on the table is green", [], []),
    ("find the red cups", "a red and white coffee cup", [], []),
    ("big gray box", "a large grey box", [], []),
    ("red cup kitchen", "a red cup in the kitchen", [], []),
    ("pallet P1012", "P1012 is the pallet by the door", [], []),
    ("second shelf", "shelf 2", [], []),
    ("Where's the charger?", "the charger", [], []),
]


@pytest.mark.parametrize(("asked", "seen", "missing", "instead"), PAIRS)
def test_a_near_miss_says_what_it_matched(minilm, asked, seen, missing, instead):
    wanted = {"matched": seen, "missing": missing, "instead": instead} if missing else None
    with memory_at(":memory:", None, minilm) as memory:
        memory.start_episode("round")
        memory.add(seen, 2, 3)
        memory.end_episode()
        assert memory.locate(asked).startswith("Location: (2.0, 3.0, 0.0)\nRadius: 1.0m\nBased on")
        assert first_place(memory, asked)["near_miss"] == wanted
        for tool in ("locate", "recall", "semantic_search", "search_gists"):
            answer = memory.call_tool(tool, {"query": asked})
            miss = answer.data["results"][0]["near_miss"]
            assert (miss and miss | {"matched": seen}) == wanted, tool
            assert (f'Near miss: matched "{seen}' in answer.text) == bool(missing), tool


def test_the_thing_itself_and_then_its_synonym_come_before_another_colour(minilm):
    with memory_at(":memory:", Clock(NOW), minilm) as memory:
        for _ in range(60):
            memory.add("red cup", 0, 0)
        memory.add("a green mug", 10, 0, timestamp=START)
        assert places(memory, "green cup") == [(10, 0)]
        memory.add(SINK.replace("red", "green"), 0.5, 0, timestamp=START)
        place = first_place(memory, "green cup")
        assert (place["position"], place["last_seen"]) == ([0.5, 0, 0], START)
        assert (place["near_miss"], len(place["addresses"])) == (None, 1)


def test_entities_that_differ_in_one_quality_are_not_merged(minilm):
    names = ["door on the left side", "door on the right side"]
    one, other = minilm.embed(names)
    with memory_at(":memory:", None, minilm) as memory:
        assert one @ other > 0.85  # the threshold for merging
        for x, name in enumerate(names):
            memory.add_entity(name, x, 0)
        assert sorted(texts(memory, "entity_query")) == names


ZERO = MARCH / 1000


def press(plot, peak, at, start=0):
    """Ten readings, a second apart."""
    values = [(MARCH + s * 1000, peak if s == at else 5) for s in range(start, start + 10)]
    plot.record("load", values, "force", "N")


def highest(memory, **arguments):
    (row,) = results(memory, "sensor_statistics", sensor="force", **arguments)
    return row


def test_an_extreme_is_where_its_sensor_then_was(site, folder):
    press(Plot(folder, "wrist"), 80, at=4)
    with memory_at(site.data, Clock(ZERO + 60)) as memory:
        assert highest(memory)["max_position"] is None
        assert "No position is known for wrist/load max 80 N" in memory.locate("peak force")
        for second in (0, 10):
            memory.add_pose(second, 0, timestamp=ZERO + second, yaw=math.pi / 2)
        row = highest(memory)
        assert (row["max_position"], row["max_position_of"]) == ([4, 0, 0], "robot")
        assert "with the robot at (4.00, 0.00, 0.00)" in memory.sensor_statistics("force")

        memory.mount("wrist", x=1, z=0.5)
        row = highest(memory)
        assert (row["max_position"], row["max_position_of"]) == (
            pytest.approx([4, 1, 0.5]),
            "sensor",
        )
        cited = re.search(
            r"max 80 at .{19} at \(4.00, 1.00, 0.50\) #(\w+)", memory.sensor_statistics("force")
        )
        assert "80 N" in memory.look_up(cited[1])
        assert places(memory, "Where was the force highest?") == [(4, 1)]
        assert places(memory, "lowest force reading", time_after=ZERO + 7) == [(7, 1)]
        memory.set_transform("dock", "map", 4, 0)
        row = highest(memory, frame="dock")
        assert (row["max_position"], row["max_frame"]) == (pytest.approx([0, 1, 0.5]), "dock")


def test_the_highest_of_several_sensors_is_named_and_is_the_corrected_one(site, folder):
    press(Plot(folder, "east", place="bay", pose="9,0,1"), 80, at=4)
    press(Plot(folder, "west", place="yard", pose="1,0,1"), 60, at=6)
    with memory_at(site.data, Clock(ZERO + 60)) as memory:
        assert places(memory, "where was the force highest") == [(9, 0), (1, 0)]
        succeed(site.data, "sensor", "calibrate", "west/load", "--scale", "2")
        assert places(memory, "where was the force highest") == [(1, 0), (9, 0)]
        answer = memory.sensor_statistics("force", by="type")
        assert re.search(r"max 120 at .{19} by west/load in yard at \(1.00, 0.00, 1.00\) #", answer)


def test_a_sensor_that_came_back_has_each_reading_at_its_own_position(site, folder):
    plot = Plot(folder, "scale")
    for start, x, peak in ((0, 1, 10), (10, 7, 80), (20, 1, 20)):
        folder.devices.update(replace(folder.devices.named("scale"), pose=f"{x},0,0"), 1)
        press(plot, peak, start + 4, start)
    with memory_at(site.data, Clock(ZERO + 60)) as memory:
        row = highest(memory)
        assert (row["max_position"], row["min_position"]) == ([7, 0, 0], [1, 0, 0])
        assert "Position: (7.00, 0.00, 0.00)" in memory.look_up(row["max_address"])
