"""Readings against limits while a step runs, with no gateway."""

import asyncio
import json
import time

import pytest

from support.commands import refuse, succeed
from support.workshop import PowerCutError


def attempt(robot, work, undo=lambda: None, retries=None):
    flows = {
        "workflow": robot.workflow("work", ["work"], retries=retries),
        "rollback": robot.workflow("undo", ["undo"]),
    }
    robot._functions.add_steps({"work": work, "undo": undo})
    goal = robot.goal("Press", **flows)
    goal.run()
    return goal


def breaches(site):
    return json.loads(succeed(site.data, "rule", "breaches", "--json"))


def test_a_spike_fails_the_step_with_no_retry_and_the_rollback_runs_over_the_limit(robot, site):
    rule, done = robot.rule("Gently", limit="force <= 50"), []

    def work():
        done.extend(robot.observe("force", value, unit="N") for value in (10, 80, 81, 10))

    def undo(step):
        robot.observe("force", 90)
        step.sleep(0.06)
        done.append(robot.run(robot.workflow("inner", [retreat])).ok)

    def retreat():
        robot.observe("force", 70)

    goal = attempt(robot, work, undo, {"work": 3})
    assert goal.reason == "work: force read 80 N, which breaks the rule 'Gently' (force <= 50)"
    (breach,) = breaches(site)
    assert (breach["reading"], breach["rule"]) == (done[1].address, rule.address)
    assert done[4:] == [True]
    said = succeed(site.data, "trace", goal.address)
    assert f"breach: {breach['text']}" in said and "observed: force: 80 N" in said


@pytest.mark.parametrize(
    ("limit", "value", "breaks"),
    [
        ("ft <= 50", {"x": 1, "z": 51}, True),
        ("ft.x <= 50", {"x": 1, "z": 51}, False),
        ("z < 51", {"x": 1, "z": 51}, True),
        ("ft == closed", "open", True),
        ("ft <= 50", "error", False),
        ({"metric": "ft", "operator": "lt", "threshold": 5, "device": "wrist"}, 9, False),
    ],
)
def test_what_a_limit_is_on(robot, limit, value, breaks):
    robot.rule("Gently", limit=limit)
    assert attempt(robot, lambda: robot.observe("ft", value)).state == (
        "failed" if breaks else "satisfied"
    )


def test_another_robots_rule_and_an_earlier_reading_stop_nothing(robots):
    arm, cart = robots("arm"), robots("cart")
    cart.rule("Slowly", limit="speed <= 1")
    arm.rule("Gently", limit="force <= 50")
    arm.observe("force", 99)
    assert attempt(arm, lambda: arm.observe("speed", 9)).state == "satisfied"


def test_a_rule_binds_the_step_that_is_running_and_tells_an_async_one(robot):
    told = []

    async def work(step):
        robot.rule("Gently", limit="force <= 50")
        robot.observe("force", 51)
        try:
            await asyncio.sleep(30)
        finally:
            told.append(step.cancelled)

    assert attempt(robot, work).state == "failed" and "read 51" in told[0]


def test_a_steps_own_condition_holds_from_the_call_to_its_end(robot):
    def first(step):
        robot.observe("grip", 0)
        step.hold("grip > 5")
        robot.observe("grip", 6)

    def second():
        robot.observe("grip", 0)

    def slips(step):
        step.hold("grip > 5")
        robot.observe("grip", 5), robot.observe("grip", 6)

    def typo(step):
        step.hold("grpi > 5")

    run = robot.run(robot.workflow("carry", [first, second, slips]))
    assert run.error == "slips: grip read 5, which breaks the step's condition (grip > 5)"
    assert "unknown: grpi > 5 (no sensor" in robot.run(robot.workflow("typo", [typo])).error


def test_a_breach_is_not_forgotten_in_a_kill(robot):
    robot.rule("Gently", limit="force <= 50")
    done = []

    def work(step):
        done.append("work")
        robot.observe("force", 80)
        while not step.cancelled:
            time.sleep(0.01)
        raise PowerCutError

    with pytest.raises(PowerCutError):
        attempt(robot, work, lambda: done.append("undo"))
    robot.work()
    assert done == ["work", "undo"] and "read 80" in robot.goals("failed")[0].reason


def test_a_goal_that_a_step_runs_is_rolled_back_too(robot):
    robot.rule("Gently", limit="force <= 50")
    done = []

    def press(step):
        robot.observe("force", 80)
        time.sleep(0.15)

    def retreat():
        done.append("inner")

    flows = {"workflow": robot.workflow("a", [press]), "rollback": robot.workflow("b", [retreat])}
    attempt(robot, lambda: robot.goal("Inner", **flows).run(), lambda: done.append("outer"))
    assert done == ["inner", "outer"]


def test_corrections_tighten_a_limit_and_never_loosen_it(site, shop, robot):
    def reason(value):
        return attempt(robot, lambda: shop.report("force", value) and None).reason or ""

    def correct(*words):
        succeed(site.data, "sensor", words[0], "wrist/force", *words[1:])
        shop.pass_time(10)

    shop.report("force", 1)
    correct("calibrate", "--scale", 2)
    succeed(site.data, "rule", "add", "Gently", "--limit", "force<=50", "--device", "wrist")
    assert not reason(25) and "read 50.2" in reason(25.1)
    correct("calibrate", "--scale", 1)
    correct("edit", "--valid", "0,10")
    assert "read 52.0" in reason(26)
    correct("calibrate", "--scale", 4)
    assert "read 52.0" in reason(13)
    assert "no enrolled device" in refuse(
        site.data, "rule", "add", "x", "--limit=a<1", "--device=b"
    )
