import json

from grainwire import Robot
from grainwire.cli import main
from grainwire.mission.goal_graph import list_goals
from grainwire.mission.rules import list_rules
from grainwire.mission.tools import tools
from grainwire.mission.traces import trace
from grainwire.serve.catalogue import Catalogue
from grainwire.tools import dispatch


def test_goals_rules_and_traces_read_the_same_on_the_hub(fleet, north, capsys):
    north.count(0, 3)
    with Robot(north.data, "arm") as robot:
        reading = north.store.query(type="observation")["results"][0]["content_address"]

        def turn(step):
            step.cite(reading)
            return False

        robot.rule("never apply force > 50N")
        mission = robot.goal("Assemble")
        mission.subgoal("Fasten", workflow=robot.workflow("fasten", [turn]))
        mission.run()
        warm = robot.goal("Warm up", until="heat > 20")
        robot.observe("heat", 21)
    north.sync()
    for view in (list_goals, list_rules, lambda folder: trace(folder, mission.address[:8])):
        assert view(fleet.hub) == view(north.folder)
    with Catalogue(fleet.url, writes=True) as catalogue:
        assert not any(tool.writes for tool in catalogue.tools)
    judged = dispatch(tools(fleet.hub), "judge_goal", {"goal": warm.address})
    assert judged.data["verdict"]["state"] == "met", judged.text
    assert main(["trace", mission.address, "--format", "json", "--data", fleet.url]) == 0
    assert '"bytes"' in json.dumps(json.loads(capsys.readouterr().out))
    assert main(["workflows", "--data", fleet.url]) == 0
    assert main(["goal", "fail", warm.address, "--data", fleet.url]) == 1


def test_a_delegation_that_depends_on_a_goal_goes_through_the_hub_and_back(north, south):
    with Robot(north.data, "arm") as arm, Robot(south.data, "cart") as cart:
        cart.trust(arm.did)
        pack, fetch = arm.goal("Pack"), arm.workflow("fetch", ["drive"])
        job = arm.goal(
            "Transport", after=pack, workflow=fetch, until="at == 3", delegate_to=cart.did
        )

        @cart.step
        def drive():
            cart.observe("at", 3)

        for change in (lambda: None, lambda: pack.satisfy(arm.observe("eye", "packed"))):
            assert job.state == "suspended"
            change()
            north.sync()
            south.sync()
            cart.work()
        south.sync()
        north.sync()
        assert job.state == "satisfied"
        assert arm.trace(job)["children"][0]["summary"] == "at: 3"
