"""Which function does a step, and what becomes of its result."""

import pytest

from grainwire import GrainwireError
from support.workshop import Steps


def test_names_that_clash_never_run_the_wrong_function(robot):
    opened = []

    class Part:
        def open(self):
            opened.append(self)

        def look(self):
            return "shut"

    door, gripper = Part(), Part()
    for steps in ([door.open, gripper.open], [lambda: 1]):
        with pytest.raises(GrainwireError, match="a name of its own"):
            robot.workflow("both", steps)
    robot.workflow("enter", [door.open])
    robot.workflow("let go", [gripper.open])
    robot.workflow("watch", [door.look], edges=[("look", "look", "open", 3)])
    assert robot.run("enter") and robot.run("watch")
    assert opened == [door]


def test_another_robots_workflow_does_not_take_over_a_trigger(robots):
    steps = Steps("grasp fling")
    arm, other = robots(steps=steps), robots("other")
    other.workflow("pick", ["grasp"])
    goal = arm.goal("Pick", workflow=arm.workflow("pick", ["grasp"]))
    other.workflow("pick", ["fling"])
    assert goal.run() and arm.run("pick") and arm.goal("Again", workflow="pick").run()
    assert steps.done == ["grasp"] * 3
    assert [workflow.steps for workflow in arm.workflows("pick")] == [["grasp"], ["fling"]]


def test_a_step_keeps_its_defaults_and_one_that_needs_more_is_refused_at_once(robot):
    got = []

    def drive(speed=0.5):
        got.append(speed)

    def look(step=None):
        got.append(step.name)

    def move(x, y):
        pass

    with pytest.raises(GrainwireError, match="'move' must take one"):
        robot.run(robot.workflow("far", [drive, move]))
    assert robot.run(robot.workflow("near", [drive, look]))
    assert got == [0.5, "look"]


def test_like_workflows_keep_the_functions_that_each_was_made_with(robot):
    visited = []

    def going_to(place):
        def move():
            visited.append(place)

        return robot.workflow("go", [move])

    tour, home = robot.goal("Tour"), going_to("home")
    for place in "AB":
        tour.subgoal(f"Go to {place}", workflow=going_to(place))
    assert tour.run() and robot.run(home)
    assert visited == ["A", "B", "home"]


@pytest.mark.parametrize("weight", [None, float("nan"), "error"])
def test_a_returned_value_that_cannot_be_compared_takes_no_branch(robots, weight):
    steps = Steps("weigh slowly quickly", weigh=[{"weight": weight}])
    robot = robots(steps=steps)
    edges = [("weigh", "slowly", "weight > 5"), ("weigh", "quickly")]
    assert "unknown" in robot.run(robot.workflow("lift", list(steps), edges=edges)).error
    assert steps.done == ["weigh"]


def test_a_result_that_nearly_fills_a_grain_does_not_lose_its_step(robots):
    steps = Steps("scan lift", scan=["x" * 1_048_200])
    robot = robots(steps=steps)
    assert robot.run(robot.workflow("look", list(steps)))
    assert steps.done == ["scan", "lift"]
