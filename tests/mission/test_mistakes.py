"""What a newcomer gets wrong is named, and what is merely another spelling works."""

import time

import pytest

from grainwire import GrainwireError, SigningKey


def grasp(step):
    return step.attempt == 2


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda robot: robot.goal("Dock", deadline=60), "epoch milliseconds"),
        (lambda robot: robot.goal("Dock", deadline=int(time.time()) + 60), "epoch milliseconds"),
        (lambda robot: robot.capture("look-1", since=3600), "epoch milliseconds"),
        (lambda robot: robot.workflow("pick", grasp), "steps are a list"),
        (lambda robot: robot.workflow("pick", [grasp], retries=2), "retries map steps"),
        (lambda robot: robot.rule("Gently", key="engineer.pem"), "from_pem"),
        (lambda robot: robot.rule("Gently", changed_by=SigningKey.generate()), "is not a DID"),
        (lambda robot: robot.receive(__file__), "not a signed .mg file"),
    ],
)
def test_it_is_named_and_nothing_is_stored(robot, store, mistake, words):
    with pytest.raises(GrainwireError, match=words):
        mistake(robot)
    assert store.query()["total"] == 0


def test_retries_name_a_step_by_its_function_as_edges_do(robot):
    assert robot.run(robot.workflow("pick", [grasp], retries={grasp: 1}))
