"""Async steps, and every way to stop a run: the step is told, and no other begins."""

import asyncio
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from grainwire import GrainwireError
from grainwire.cli import main
from grainwire.mission.interruption import Cause, Effect
from grainwire.mission.traces import walk
from support.workshop import Steps


def record(robot, goal):
    nodes = (node for _, node in walk(robot.trace(goal)))
    return [node["summary"] for node in nodes if node["role"] in ("step", "interrupted")]


class Arm:
    """Its step `reach` lasts until it is told to stop."""

    def __init__(self, robot, waiting):
        self.done, self.reaching = [], threading.Event()

        def plain(step):
            self.reaching.set()
            try:
                step.interrupted or waiting(step)
            finally:
                self.done.append(f"told {step.cancelled}")

        async def awaited(step):
            self.reaching.set()
            try:
                step.interrupted or await waiting(step)
            finally:
                await step.sleep(0)
                self.done.append(f"told {step.cancelled}")

        reach = awaited if asyncio.iscoroutinefunction(waiting) else plain
        reach.__name__ = "reach"
        for name in ("grasp", "retract", "park"):
            robot.step(self._noting(name))
        self.mission = robot.goal("Tidy", rollback=robot.workflow("abort", ["park"]))
        work = robot.workflow("pick", [reach, "grasp"], retries={"reach": 3})
        undo = robot.workflow("undo", ["retract"])
        self.pick = self.mission.subgoal("Pick", workflow=work, rollback=undo)

    def _noting(self, name):
        def note():
            self.done.append(name)

        note.__name__ = name
        return note


def sleeping(step):
    step.sleep(60)


def requiring(step):
    step.require("force > 1", 60)


def polling(step):
    while not step.cancelled:
        threading.Event().wait(0.005)


async def awaiting(step):
    await asyncio.sleep(60)


async def awaiting_a_reading(step):
    await step.require("force > 1", 60)


WAITS = [sleeping, requiring, polling, awaiting, awaiting_a_reading]


@pytest.mark.parametrize("waiting", WAITS)
def test_a_cancelled_goal_stops_its_step_with_no_retry_and_rolls_back(robot, robots, waiting):
    arm = Arm(robot, waiting)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(arm.mission.run)
        assert arm.reaching.wait(30) and robots().find(arm.pick).cancel("shift")
        assert not running.result()
    assert arm.done == ["told cancelled: shift", "retract", "park"]
    assert record(robot, arm.pick) == ["reach: stopped (cancelled: shift)", "retract: done"]
    assert (arm.pick.state, arm.pick.cancel()) == ("failed", False)


@pytest.mark.parametrize("run", ["mission", "pick"])
@pytest.mark.parametrize("how", ["cancel", "command", "fail", "retract"])
def test_a_goal_above_takes_the_running_one_with_it(robot, store, site, how, run):
    arm = Arm(robot, sleeping)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(getattr(arm, run).run)
        assert arm.reaching.wait(30)
        if how == "command":
            assert main(["goal", "cancel", arm.mission.address, "--data", str(site.data)]) == 0
        elif how == "retract":
            store.set_status(arm.mission.current, "retracted")
        else:
            getattr(arm.mission, how)("shift")
        assert not running.result()
    assert arm.done[1:] == ["retract"] + ["park"] * (how != "retract")
    assert "the goal 'Tidy'" in arm.done[0] and arm.pick.state == "failed"


def test_a_deadline_stops_the_step(robot, shop):
    def reach(step):
        shop.pass_time(5000)
        step.sleep(60)

    now = robot.observe("eye", 1).time_ms
    goal = robot.goal("Pick", workflow=robot.workflow("pick", [reach]), deadline=now + 1000)
    assert not goal.run() and goal.reason == "reach: its deadline has passed"


def test_a_step_that_never_learns_of_it_is_done_but_the_next_does_not_begin(robots):
    robot = robots(steps=(steps := Steps("grasp")))

    def reach(step):
        step.goal.cancel()

    goal = robot.goal("Pick", workflow=robot.workflow("pick", [reach, "grasp"]))
    assert not goal.run() and steps.done == [] and record(robot, goal) == ["reach: done"]


def test_a_fault_fails_the_step_whatever_it_returns_and_cites_its_evidence(robots):
    robot = robots(steps=(steps := Steps("undo")))
    spike = robot.observe("force", 80).address

    def press(step):
        step._interruption.interrupt(Cause("too hard", Effect.FAULT, (spike,)))

    work = robot.workflow("press", [press], retries={press: 2})
    goal = robot.goal("Press", workflow=work, rollback=robot.workflow("undo", ["undo"]))
    assert not goal.run() and (goal.reason, steps.done) == ("press: too hard", ["undo"])
    assert spike in [node["address"] for _, node in walk(robot.trace(goal))]


@pytest.mark.parametrize("waiting", WAITS)
def test_an_asyncio_cancel_leaves_the_goal_to_be_resumed(robot, waiting):
    arm = Arm(robot, waiting)

    async def program():
        task = asyncio.ensure_future(arm.mission)
        await asyncio.to_thread(arm.reaching.wait, 30)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert arm.done == ["told its task was cancelled"] and arm.pick.state == "active"
        assert record(robot, arm.pick)[1] == "in reach: its task was cancelled"
        assert await asyncio.gather(arm.mission.run_async(), arm.mission) == [True, True]

    asyncio.run(program())
    assert arm.done[1:] == ["told None", "grasp"]


def test_closing_the_robot_stops_a_run_in_another_thread(robot, robots):
    arm = Arm(robot, sleeping)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(arm.mission.run)
        assert arm.reaching.wait(30)
        robot.close()
        assert isinstance(running.exception(), asyncio.CancelledError)
    assert arm.done == ["told the robot was closed"]
    assert record(robots(), arm.pick.address)[1] == "in reach: the robot was closed"


def test_what_a_cancelled_step_was_running_is_not_taken_up_again(robots):
    robot = robots(steps=(steps := Steps("second")))

    def first():
        goal.cancel()

    def outer():
        robot.run(robot.workflow("inner", [first, "second"]))
        steps.done.append("after")

    goal = robot.goal("Pick", workflow=robot.workflow("outer", [outer]))
    assert not goal.run()
    robot.work()
    assert steps.done == []


CTRL_C = """
import asyncio, signal, sys, threading
from grainwire import Robot
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
async def reach(step):
    try:
        print("reaching")
        await asyncio.sleep(60)
    finally:
        print("told")
def grasp():
    print("grasp")
robot = Robot(sys.argv[1], "arm")
goal = robot.goal("Pick", workflow=robot.workflow("pick", [reach, grasp]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
@pytest.mark.parametrize(
    "start",
    [
        "goal.run()",
        "asyncio.run(goal.run_async())",
        "threading.Thread(target=goal.run).start(); threading.Event().wait()",
    ],
)
def test_ctrl_c(site, robot, start):
    program = site.start(sys.executable, "-u", "-c", CTRL_C + start, site.data)
    program.expect("reaching")
    program.popen.send_signal(signal.SIGINT)
    program.expect("told")
    program.popen.wait(30)
    (goal,) = robot.goals("active")
    began, interrupted = record(robot, goal)
    assert began == "reach: began, and has no result" and interrupted.startswith("in reach: ")


def test_async_steps_mix_with_plain_ones_and_leave_the_loop_free(robot):
    done = []

    async def program():
        waiting = asyncio.Event()

        async def press(step):
            if step.attempt == 1:
                await asyncio.wait_for(step.wait("force > 1", 60), 0.01)
            waiting.set()
            await step.require("force > 1", 30)
            return "pressed"

        async def is_firm(step):
            return await asyncio.create_task(step.check("force > 1"))

        def lift(step):
            done.append((step.results["press"], threading.current_thread().name))
            return False

        async def undo():
            done.append(asyncio.get_running_loop())

        edges = [(press, lift, is_firm)]
        work = robot.workflow("work", [press, lift], edges=edges, retries={press: 1})
        goal = robot.goal("Press", workflow=work, rollback=robot.workflow("undo", [undo]))
        task = asyncio.ensure_future(goal)
        await waiting.wait()
        robot.observe("force", 2)
        assert not await task
        assert done == [("pressed", "mission"), asyncio.get_running_loop()]
        assert await robot.run_async("undo")
        assert (await robot.goal("Soft", until="weight < 1").wait_async(0)).state == "unknown"

    asyncio.run(program())


def test_a_forgotten_await_fails_the_step(robot):
    async def requiring(step):
        step.require("force < 50")

    async def checking(step):
        return "safe" if step.check("force < 50") else "unsafe"

    def returning():
        return robot.goal("A goal is not awaited for being returned", until="never == 1")

    assert "await step.require" in robot.run(robot.workflow("a", [requiring])).error
    assert "await step.check" in robot.run(robot.workflow("b", [checking])).error
    assert robot.run(robot.workflow("c", [returning]))
    robot.close()
    with pytest.raises(GrainwireError, match="closed"):
        robot.run("c")
