"""What an interrupted program had finished stays finished, and a key names a goal for good."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys

import pytest

from grainwire import GrainwireError, Robot
from grainwire.cli import main
from grainwire.mission.tools import tools
from grainwire.store import retention
from grainwire.store.jumps import Jumps
from grainwire.store.sqlite.folder import DataFolder
from grainwire.tools import dispatch
from support.workshop import PowerCutError, Steps

# It forks, so that Python starts once. Each child is killed at a later point than the last.
KILLED = """
import contextlib, itertools, os, shutil, signal, sys
from grainwire import Robot
from grainwire.mission.logbook import Logbook

def point():
    global left
    if (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

@contextlib.contextmanager
def writing(log, real=Logbook.writing):
    is_outermost, changes = not log._is_writing, log.storage.database._connection.total_changes
    with real(log) as storage:
        yield storage
        if commits := is_outermost and storage.database._connection.total_changes > changes:
            point()
    if commits:
        point()

def move(step):
    print(step.goal.description if step.goal else step.state["order"], step.interrupted, end=",")

def program(folder):
    with Robot(folder, "arm") as robot:
        work = robot.workflow("move", [move])
        robot.goal("1", workflow=work).run()
        robot.run(work, order=2)
        robot.goal("1", workflow=work).run()

Robot(f"{sys.argv[1]}/empty").close()
Logbook.writing = writing
for cut in itertools.count(1, int(sys.argv[2])):
    folder = shutil.copytree(f"{sys.argv[1]}/empty", f"{sys.argv[1]}/{cut}")
    if not os.fork():
        left = cut
        program(folder)
        os._exit(0)
    if os.wait()[1] == 0:
        break
    left = -1
    program(folder)
    print()
"""

ENDING = """
import sys
from grainwire import Robot
def move(step):
    print(step.goal.description)
robot = Robot(sys.argv[1], "arm")
for order in "12":
    robot.goal(order, workflow=robot.workflow("move", [move])).run()
    assert sys.argv[2] != order
"""


def python(*arguments):
    command = [sys.executable, "-u", "-c", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


@pytest.mark.skipif(not hasattr(os, "fork") or not hasattr(signal, "SIGKILL"), reason="it forks")
def test_a_kill_before_or_after_a_commit_repeats_no_finished_order(tmp_path):
    done = python(KILLED, tmp_path, 3)  # odd, so both before and after commits
    rounds = [line.split(",")[:-1] for line in done.stdout.splitlines()]
    assert done.returncode == 0 and len(rounds) > 10, done.stderr
    for calls in rounds:
        assert [order for order, _ in itertools.groupby(c[0] for c in calls)] == ["1", "2", "1"]
        assert len(calls) == 3 or (len(calls) == 4 and any(c.endswith(" 1") for c in calls))


def test_a_program_that_never_closes_its_robot(tmp_path):
    said = [python(ENDING, tmp_path / "data", error).stdout.split() for error in "100"]
    assert said == [["1"], ["2"], ["1", "2"]]


def orders(robot, **terms):
    work = robot.workflow("work", ["move"])
    return [robot.goal(f"Order {n}", workflow=work, **terms).run() for n in (1, 2)]


@pytest.mark.parametrize("error", [PowerCutError, KeyboardInterrupt, SystemExit])
def test_an_interruption_that_the_program_catches_counts(robots, error):
    steps = Steps("move", move=[None, error()])
    with robots(steps=steps) as robot, contextlib.suppress(error):
        orders(robot)
    with robots() as other:
        other.goal("Something else")
    for _ in range(2):
        with robots(steps=steps) as robot:
            assert all(orders(robot))
    assert steps.done == ["move", "move", "move!", "move", "move"]


def test_afresh_and_another_robot_do_the_job_anew(robots):
    steps = Steps("move", move=[None, PowerCutError()])
    with pytest.raises(PowerCutError):
        orders(robots(steps=steps))
    orders(robots("other", steps=steps))
    orders(robots(steps=steps, afresh=True))
    assert steps.done == ["move"] * 5 + ["move!"]


def test_a_program_that_gives_up_over_a_failed_goal_may_try_that_again(robots):
    steps = Steps("move", move=[None, False])
    with pytest.raises(SystemExit), robots(steps=steps) as robot:
        sys.exit(not all(orders(robot)))
    assert orders(robots(steps=steps)) == [True, True] and len(steps.done) == 3


def test_a_program_that_shares_a_goal_leaves_the_rest_of_the_job(robots):
    steps = Steps("move", move=[None, None, PowerCutError()])
    with pytest.raises(PowerCutError), robots(steps=steps) as robot:
        robot.goal("Home", workflow=robot.workflow("work", ["move"])).run()
        orders(robot)
    with robots() as robot:
        robot.goal("Home", workflow="work")
    orders(robots(steps=steps))
    assert steps.done == ["move"] * 3 + ["move!"]


def test_a_key_gives_the_same_goal_by_every_door_and_for_good(robots, site, capsys):
    with robots(steps=(steps := Steps("move"))) as robot:
        goal = robot.goal("Order", key=17, workflow=robot.workflow("work", ["move"]))
        assert goal.run() and goal.key == "17" and robot.goal("Order", key="17") == goal
    assert main(["goal", "add", "Order", "--goal-key", "17", "--data", str(site.data)]) == 0
    assert capsys.readouterr().out.strip() == goal.address
    with DataFolder(site.data) as folder:
        retention.set_rule(folder, retention.RetentionRule(max_age_ms=1))
        for _ in range(6):
            list(retention.apply_rules(folder, Jumps(seen_ms=2**41)))
        answer = dispatch(tools(folder), "add_goal", {"description": "Order", "key": "17"})
    assert "satisfied: Order (priority 3; key 17" in answer.text
    robot = robots(steps=steps)
    today = robot.goal("Today")
    assert today.subgoal("Other words", key=17) == goal
    assert today.run() and steps.done == ["move"]
    assert robots("other").goal("Order", key=17) != goal


def test_a_goal_with_a_key_is_not_one_without(robots):
    keyed = robots().goal("Order", key="a")
    assert len({keyed, robots().goal("Order"), robots().goal("Order", key="b")}) == 3
    with pytest.raises(GrainwireError, match="cannot serve itself"):
        keyed.subgoal("Order", key="a")


@pytest.mark.parametrize("key", ["", " ", 1.5, True, "x" * 201])
def test_a_bad_key_is_named(tmp_path, key):
    with Robot(tmp_path / "data") as robot, pytest.raises(GrainwireError, match="a goal's key"):
        robot.goal("Order", key=key)
