"""A trace's times, what was around a failure, and the episode in which it happened."""

import json

import pytest

from grainwire import SpatioTemporalMemory
from grainwire.cli import main
from grainwire.mission.tools import tools
from grainwire.mission.traces import walk
from grainwire.store.sqlite.folder import DataFolder
from grainwire.times import format_time, now_ms
from grainwire.tools import dispatch


@pytest.fixture
def memory(shop, site):
    with SpatioTemporalMemory(str(site.data), get_current_time=lambda: now_ms() / 1000) as opened:
        yield opened


def test_a_failure_has_its_time_pose_readings_and_sightings(shop, robot, memory, site, capsys):
    def command(*arguments):
        assert main([*arguments, "--data", str(site.data)]) == 0
        return capsys.readouterr().out

    def press(step):
        shop.report("force", 3.0, 80.0, 60.0, unit="N")
        step.require("force < 50", 0)

    memory.add("a cat, long ago", 0, 0)
    shop.pass_time(60_000)
    memory.add_pose(1, 2, yaw=0.5)
    memory.add("a wrench\nin the way", 1.5, 2)
    shop.pass_time(997)
    goal = robot.goal("Press", workflow=robot.workflow("press", [press]))
    assert not goal.run()
    failed_ms = now_ms()
    shop.pass_time(1000)
    memory.add_pose(3, 2, yaw=0.5)
    memory.close()
    command("sensor", "calibrate", "wrist/force", "--offset", "1")

    tree = json.loads(command("trace", goal.address, "--format", "json"))
    assert tree == robot.trace(goal)
    assert all(node["time"] == format_time(node["time_ms"]) for _, node in walk(tree))
    (around,) = tree["around"]
    assert around["time_ms"] == failed_ms
    assert around["pose"]["position"] == pytest.approx([2, 2, 0], abs=0.01)
    assert around["readings"][0]["channels"] == {"": {"value": 61, "min": 4, "max": 81, "count": 3}}
    assert [seen["text"] for seen in around["observations"]] == ["a wrench\nin the way"]
    with DataFolder(site.data) as folder:
        answer = dispatch(tools(folder), "trace", {"address": goal.address}).text
    for text in (answer, command("trace", goal.address)):
        assert f"(it is 60.0 N)) at {format_time(failed_ms)}, took " in text
        assert "corrected: force on wrist: 61" in text
        assert "pose: (2.00, 2.00, 0.00) in map, yaw 0.50 rad" in text
        assert "read: force on wrist: 61.0 N (from 4.0 to 81.0) at -0.001 s" in text
        assert r"saw: a wrench\nin the way at -1.001 s, (1.50, 2.00, 0.00) in map" in text


def test_an_episode_names_the_goals_that_failed_in_it_and_no_others(robot, memory):
    robot.goal("Before").fail("early")
    during, after = robot.goal("Place part A"), robot.goal("After")
    episode = memory.start_episode("shift")
    memory.add("a full bin", 1, 1)
    during.fail("the bin is full")
    said = 'The goal "Place part A" failed: the bin is full.'
    assert f"[shift] (active) {said}" in memory.episode_summary()
    memory.end_episode()
    after.fail("late")
    summary = memory.episode_summary()
    assert said in summary and "a full bin" in summary and summary.count("failed") == 1
    assert memory.store.get_episode(episode).gist.startswith(said)
