"""One mission, cut off at each of its commits in turn."""

import contextlib
import itertools

import pytest

from grainwire.cli import main
from grainwire.mission.logbook import Logbook
from support.workshop import PowerCutError

WHOLE = ["grasp 1", "grasp 2", "lift 1", "lower 1", "back_off 1"]


def program(robot, calls):
    def note(step):
        calls.append((f"{step.name} {step.attempt}", step.interrupted))

    def grasp(step):
        note(step)
        step.checkpoint(fingers="closed")
        return step.attempt == 2

    def lift(step):
        note(step)
        assert step.state == {"fingers": "closed"}

    def lower(step):
        note(step)
        return False

    def back_off(step):
        note(step)

    pick = robot.workflow("pick", [grasp, lift], retries={"grasp": 1})
    put, undo = robot.workflow("put", [lower]), robot.workflow("undo", [back_off])
    mission = robot.goal("Move it")
    held = mission.subgoal("Pick", workflow=pick)
    mission.subgoal("Place", workflow=put, rollback=undo, after=held)
    return mission


@pytest.fixture
def commits_left(monkeypatch):
    """Set its one number, and the power goes instead of that commit."""
    writing, left = Logbook.writing, [-1]

    @contextlib.contextmanager
    def failing(log):
        is_outermost, changes = not log._is_writing, log.storage.database._connection.total_changes
        with writing(log) as folder:
            yield folder
            if is_outermost and folder.database._connection.total_changes > changes:
                left[0] -= 1
                if left[0] == 0:
                    raise PowerCutError

    monkeypatch.setattr(Logbook, "writing", failing)
    return left


def again(robots, folder, mission, site):
    return robots("arm", folder)


def by_parcel(robots, folder, mission, site):
    first, spare = robots("arm", folder), robots("spare", f"{folder}-spare")
    first.find(mission).export(site.path / "job.mg")
    spare.trust(first.did)
    spare.receive(site.path / "job.mg")
    return spare


def by_import(robots, folder, mission, site):
    file, data = str(site.path / f"{folder}.mg"), str(site.path / folder)
    assert main(["export", file, "--data", data]) == 0
    assert main(["import", file, "--data", f"{data}-spare"]) == 0
    return robots("spare", f"{folder}-spare")


@pytest.mark.parametrize(("go_on", "stride"), [(again, 1), (by_parcel, 4), (by_import, 7)])
def test_only_the_cut_step_is_repeated_although_the_clock_goes_back(
    shop, site, robots, commits_left, go_on, stride
):
    for cut in itertools.count(stride, stride):
        calls = []
        with robots("arm", str(cut)) as robot, contextlib.suppress(PowerCutError):
            mission, commits_left[0] = program(robot, calls), cut
            mission.run()
            break
        shop.set_host_clock(-3_600_000)
        with go_on(robots, str(cut), mission, site) as robot:
            declared = program(robot, calls)
            assert (declared == mission) == (go_on is again)
            assert not robot.find(mission).run()
            ended = [robot.find(mission), *robot.find(mission).children]
            assert [goal.state for goal in ended] == ["failed", "satisfied", "failed"]
        assert [name for name, _ in itertools.groupby(name for name, _ in calls)] == WHOLE
        assert len(calls) == len(set(calls)) <= len(WHOLE) + 1
    assert cut > 15
