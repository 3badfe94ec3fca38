import sys
import textwrap
import threading
from collections import Counter

import pytest

from grainwire import GrainwireError
from support.workshop import PowerCutError, Steps, plain, plain_goal


def test_the_texts_list_workflow_is_found_by_trigger_and_run_for_its_goal(robots, store):
    names = ["approach", "grasp", "approach", "verify_grasp"]
    store.put(plain("workflow", trigger="object_detected", steps=["other"], importance=0.2))
    skill = store.put(plain("workflow", trigger="object_detected", steps=names))
    goal = store.put(plain_goal(related_to=[{"hash": skill, "relation_type": "depends_on"}]))
    robot = robots(steps=(steps := Steps("approach grasp verify_grasp")))
    assert robot.workflows("object_detected")[0].address == skill
    robot.work()
    assert (steps.done, robot.find(goal).state) == (names, "satisfied")
    records = [result["grain"] for result in store.query(type="tool")["results"]]
    assert [r["related_to"] for r in records if r["tool_phase"] == "result"] == [
        [{"hash": skill, "relation_type": f"mg:step_action:{name}"}] for name in names
    ]
    assert robot.resume(goal)[1:3] == ({"count": 4}, [])


@pytest.mark.parametrize(("answer", "branch"), [("approved", "deploy"), ("rejected", "undo")])
def test_a_graph_forks_joins_decides_and_retries(robots, store, answer, branch):
    pairs = "build-test build-lint test-stage lint-stage stage-ask deploy-notify undo-notify"
    edges = [dict(zip(("src", "dst"), pair.split("-"), strict=True)) for pair in pairs.split()]
    edges += [{"src": "ask", "dst": "deploy", "cond": "approved"}]
    edges += [{"src": "ask", "dst": "undo", "cond": "rejected"}]
    nodes = ["build", "notify", "stage", "test", "lint", "ask", "deploy", "undo"]
    tool = plain(
        "tool", tool_phase="definition", tool_name="make", tool_description="x", input_schema={}
    )
    bindings = {"build": f"sha256:{store.put(tool)}"}
    graph = store.put(
        plain("workflow", nodes=nodes, edges=edges, retries={"stage": 2}, bindings=bindings)
    )
    steps = Steps("make " + " ".join(nodes[1:]), ask=[answer], stage=[OSError(), False])
    run = robots(steps=steps).run(graph)
    assert run and run.results["ask"] == answer
    assert steps.done == ["build", "test", "lint", *["stage"] * 3, "ask", branch, "notify"]


@pytest.mark.parametrize(
    ("checks", "done", "error"),
    [
        (["slipped", None], "grasp check grasp check lift", None),
        (["slipped"] * 3, "grasp check " * 3, "check: slipped still holds"),
    ],
)
def test_a_loop_is_bounded(robots, checks, done, error):
    robot = robots(steps=(steps := Steps("grasp check lift", check=checks)))
    edges = [("grasp", "check"), ("check", "grasp", "slipped", 2), ("check", "lift")]
    run = robot.run(robot.workflow("pick", ["grasp", "check", "lift"], edges=edges))
    assert steps.done == done.split()
    assert run.error.startswith(error) if error else run.ok


def test_conditions_by_function_and_by_reading(robots):
    robot = robots(steps=(steps := Steps("heavy light")))
    weights = iter([None, 7, 1])

    @robot.step
    def weigh():
        if weight := next(weights):
            robot.observe("scale", weight)

    @robot.condition
    def is_light(step):
        return step.check("scale < 2")

    edges = [("weigh", "heavy", "scale > 5"), ("weigh", "light", "is_light")]
    robot.workflow("sort", ["weigh", "heavy", "light"], edges=edges)
    assert "unknown" in robot.run("sort").error
    assert robot.run("sort") and steps.done == ["heavy"]
    assert robot.run("sort") and steps.done == ["heavy", "light"]


def test_what_could_not_finish_is_refused_before_anything_moves(robots):
    robot = robots(steps=(steps := Steps("a b")))
    with pytest.raises(GrainwireError, match="has no end"):
        robot.workflow("spin", ["a", "b"], edges=[("a", "b"), ("b", "a")])
    work, undo = robot.workflow("work", ["a", "b"]), robot.workflow("undo", ["c"])
    parent = robot.goal("Assemble")
    parent.subgoal("First", workflow=work)
    parent.subgoal("Second", workflow=work, rollback=undo)
    with pytest.raises(GrainwireError, match="function for its step 'c'"):
        parent.run()

    @robot.step
    def c():
        yield

    with pytest.raises(GrainwireError, match="not yield"):
        robot.run("undo")
    assert steps.done == []


def program(robot):
    work = robot.workflow("pick", ["reach", "grasp", "lift"], retries={"lift": 1})
    mission = robot.goal("Assemble", rollback=robot.workflow("abort", ["park"]))
    undo = robot.workflow("undo", ["release", "retract"])
    pick = mission.subgoal("Pick", workflow=work, rollback=undo)
    return mission, pick, mission.subgoal("Place", workflow=work)


ALL = "reach grasp lift release retract park"


@pytest.mark.parametrize("cut", ALL.split())
def test_a_cut_in_any_step_or_rollback_repeats_only_that_step(robots, cut):
    scripts = {"lift": [ValueError("slipped"), ValueError("slipped")]}
    scripts[cut] = [PowerCutError(), *scripts.get(cut, ())]
    steps = Steps(ALL, **scripts)
    with pytest.raises(PowerCutError):
        program(robots(steps=steps))[0].run()
    mission, pick, place = program(robots(steps=steps))
    assert not mission.run() and not mission.run()
    expected = "reach grasp lift lift release retract park".replace(cut, f"{cut} {cut}!", 1)
    assert steps.done == expected.split()
    assert (mission.state, pick.reason, place.state) == (
        "failed",
        "lift: ValueError('slipped')",
        "active",
    )


def test_a_rollback_is_due_until_a_robot_with_its_steps_runs_it(robots):
    pick = program(robots())[1]
    pick.fail("the operator said so")
    robot = robots(steps=(steps := Steps(ALL)))
    robot.work()
    robot.work()
    assert steps.done == ["release", "retract", "park"]


def test_a_real_kill_loses_nothing_and_the_step_is_told(site, robots):
    robot = robots(steps=Steps("reach grasp"))
    script = site.path / "robot.py"
    script.write_text(
        textwrap.dedent("""
        import sys
        from grainwire import Robot
        def reach():
            print("reach")
            return {"x": 0.5}
        def grasp(step):
            print("grasp", step.key, step.interrupted, step.state, step.results)
            step.checkpoint(fingers="closing")
            print("saved")
            step.interrupted or input()
        robot = Robot(sys.argv[1], "arm")
        robot.goal("Pick", workflow=robot.workflow("pick", [reach, grasp])).run()
        """)
    )
    first = site.start(sys.executable, "-u", script, site.data)
    key = first.expect("grasp").split()[1]
    first.expect("saved")
    with pytest.raises(GrainwireError, match="another program"):
        robot.goals()[0].run()
    first.kill()
    said = site.start(sys.executable, "-u", script, site.data).finish()
    assert (
        said.splitlines()[0] == f"grasp {key} 1 {{'fingers': 'closing'}} {{'reach': {{'x': 0.5}}}}"
    )
    assert [goal.state for goal in robot.goals()] == ["satisfied"]


def test_another_robot_takes_over_in_a_store_of_its_own(robots, site):
    first = robots(steps=Steps(ALL, grasp=[PowerCutError()]))
    with pytest.raises(PowerCutError):
        (mission := program(first)[0]).run()
    mission.export(site.path / "over.mg")
    second = robots("spare", "spare", steps=(steps := Steps(ALL)))
    second.trust(first.did)
    (taken,) = second.receive(site.path / "over.mg")
    assert second.resume(of="arm").plan == ["grasp", "lift"]
    assert taken.run()
    assert steps.done == ["grasp!", "lift", "reach", "grasp", "lift"]
    assert second.resume(taken.children[0]).state == {"count": 3}


def test_criteria_decide_after_the_steps(robots):
    robot = robots(steps=(steps := Steps("turn undo")))
    work, undo = robot.workflow("fasten", ["turn"]), robot.workflow("undo", ["undo"])
    goal = robot.goal("Fasten", workflow=work, rollback=undo, until="torque > 5")
    assert not goal.run(0) and goal.state == "active"
    low = robot.observe("torque", 2)
    assert not goal.run(0)
    assert (goal.state, goal.evidence[0], steps.done) == ("failed", low.address, ["turn", "undo"])


def test_a_suspension_or_a_deadline_stops_a_run_between_steps(robots):
    robot = robots(steps=(steps := Steps("b")))

    def a(step):
        step.goal.suspend("a person came in")

    work = robot.workflow("work", [a, "b"])
    goal, late = (
        robot.goal("Pick", workflow=work),
        robot.goal("Late", workflow=work, deadline=10**12),
    )
    assert not goal.run() and not late.run() and steps.done == []
    goal.resume()
    assert goal.run() and steps.done == ["b"]
    assert late.reason == "its deadline has passed"


def test_a_new_definition_supersedes_but_a_run_ends_in_its_own(robots):
    robot = robots(steps=(steps := Steps("a b c", b=[PowerCutError()])))
    old = robot.workflow("go", ["a", "b"])
    assert robot.workflow("go", ["a", "b"]).address == old.address
    with pytest.raises(PowerCutError):
        robot.run("go", speed=2)
    robot.workflow("go", ["c"])
    assert robot.run("go").state == {"speed": 2, "count": 2}
    assert robot.run("go") and steps.done == ["a", "b", "b!", "c"]
    assert len(robot.workflows()) == 1


def test_what_no_grain_can_hold_fails_the_step_or_is_kept_as_text(robot):
    def odd():
        return {1: object}

    def spoil(step):
        step.state["handle"] = object()

    run = robot.run(robot.workflow("odd", [odd, spoil]))
    assert run.results == {"odd": "{1: <class 'object'>}"}
    assert "cannot hold" in run.error


def test_threads_share_a_robot(robots):
    robot = robots(steps=(steps := Steps("a b")))
    work = robot.workflow("work", ["a", "b"])
    goals = [robot.goal(f"Goal {n}", workflow=work) for n in range(4)]
    threads = [threading.Thread(target=goal.run) for goal in goals]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert Counter(steps.done) == {"a": 4, "b": 4}
    assert robot.goals("satisfied") == goals


def test_a_goal_that_cannot_be_run_does_not_hold_up_the_others(robots):
    robot = robots(steps=Steps("a"))
    robot.goal("Fly", workflow=robot.workflow("fly", ["flap"]), priority=1)
    first = robot.goal("Walk", workflow=(walk := robot.workflow("walk", ["a"])), priority=5)
    urgent = robot.goal("Arrive", priority=2)
    urgent.subgoal("Walk on", workflow=walk, after=first)
    with pytest.raises(GrainwireError, match="flap"):
        robot.work()
    assert urgent.state == "satisfied"
