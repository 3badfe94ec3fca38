import json
import re

import pytest

from grainwire import SigningKey, address
from grainwire.cli import main
from grainwire.mission.tools import tools
from grainwire.mission.traces import walk
from grainwire.store.sqlite.folder import DataFolder
from grainwire.tools import dispatch
from support import served
from support.needs import program
from support.workshop import plain, plain_goal


@pytest.fixture
def run(site, capsys):
    def command(*arguments, code=0):
        assert main([*map(str, arguments), "--data", str(site.data)]) == code
        said = capsys.readouterr()
        return (said.out + said.err * bool(code)).strip()

    return command


@pytest.fixture
def failed(shop, robot):
    def turn(step):
        step.checkpoint(tool="down")
        shop.report("torque", 9.0)
        step.require("torque < 5.2", 0)

    def loosen():
        pass

    mission = robot.goal('Assemble "X"\x1b[2J')
    work, undo = robot.workflow("fasten", [turn]), robot.workflow("undo", [loosen])
    mission.subgoal("Fasten", workflow=work, rollback=undo)
    mission.run()
    return mission


def test_a_trace_goes_from_a_failed_goal_to_the_boards_bytes(failed, run, store):
    nodes = [
        node for _, node in walk(json.loads(run("trace", failed.address[:8], "--format", "json")))
    ]
    roles = "sub-goal run workflow checkpoint step observed board checkpoint"
    roles += " rollback workflow step checkpoint was was"
    assert [node["role"] for node in nodes[1:]] == roles.split()
    board = next(node for node in nodes if "bytes" in node)
    assert address(bytes.fromhex(board["bytes"])) == board["address"]
    text, graph = run("trace", failed.address), run("trace", failed.address, "--format", "dot")
    assert "turn: failed (unmet: torque < 5.2 (it is 9.0))" in text
    assert board["bytes"][:64] in text and "\x1b" not in text + graph
    assert graph.count(" -> ") == len(nodes) and r"Assemble \"X\"" in graph
    for node in nodes:
        assert run("trace", node["address"][:12])
    assert "... and 2 more" in run("trace", failed.address, "--depth", 0)


def test_a_trace_says_what_is_missing_and_survives_long_chains(robot, store):
    last = "0" * 64
    first = last = store.put(plain("event", content="x", derived_from=[last]))
    for _ in range(150):
        last = store.put(plain("event", content="y", derived_from=[last, first]))
    nodes = [node for _, node in walk(robot.trace(last))]
    assert sum(bool(node.get("missing")) for node in nodes) == 1
    assert sum(node.get("more", 0) for node in nodes) == 2


def test_a_small_trace_still_reaches_the_cause(robot, site):
    def spin(step):
        if step.goal.description == "Last" and step.state.get("n") == 15:
            step.cite(robot.observe("torque", 9))
            return False
        step.state["n"] = step.state.get("n", 0) + 1
        return None

    mission = robot.goal("Assemble")
    work = robot.workflow("spin", [spin], edges=[(spin, spin, None, 20)])
    for name in ("First", "Last"):
        mission.subgoal(name, workflow=work)
    mission.run()
    with DataFolder(site.data) as folder:
        answer = dispatch(tools(folder), "trace", {"address": mission.address, "limit": 20})
    assert "observed: torque: 9" in answer.text
    assert len(list(walk(answer.data["trace"]))) <= 20


def test_the_tools(failed, robot, site):
    rule = robot.rule("never apply force > 50N")
    with DataFolder(site.data) as folder:
        every = tools(folder)

        def call(name, **arguments):
            answer = dispatch(every, name, arguments)
            json.dumps(answer.data)
            return answer

        assert [tool.name for tool in every if tool.writes] == ["add_goal", "update_goal"]
        short = re.search(r"\[(\w+)\] failed: Fasten", call("list_goals").text)[1]
        assert "torque on wrist: 9.0" in call("trace", address=f"[{short}]").text
        assert rule.text in call("list_safety_rules").text
        assert "not a goal" in call("update_goal", goal=rule.address, state="failed").text
        new = call("add_goal", description="Warm up", criteria="heat > 20").data["goal"]["address"]
        assert call("update_goal", goal=new, state="satisfied").failed
        robot.observe("heat", 21)
        assert call("judge_goal", goal=new).data["verdict"]["state"] == "met"
        assert "satisfied" in call("update_goal", goal=new, state="satisfied").text
        assert call("trace", address="fasten").failed


def test_goals_and_rules_by_command(run, robot, store, site):
    top = run("goal", "add", "Assemble", "--priority", 1)
    goal = run("goal", "add", "Fasten", "--parent", top[:8], "--until", "t >= 5", "--window", 9)
    assert "no reading" in run("goal", "check", goal, code=1)
    assert "ERR_EVIDENCE_REQUIRED" in run("goal", "satisfy", goal, "--wait", 0.01, code=1)
    run("goal", "suspend", goal)
    run("goal", "resume", goal)
    robot.observe("t", 5, sync_group="c-1")
    assert run("goal", "check", goal).startswith("met") and "t: 5" in run("capture", "c-1")
    run("goal", "satisfy", goal)
    assert "cannot become failed" in run("goal", "fail", goal, code=1)
    store.put(plain_goal("Orphan", parent_goals=["0" * 64]))
    assert re.findall(r"  \d {9}( *\w+)", run("goal", "list")) == ["Assemble", "  Fasten", "Orphan"]
    robot.checkpoint({"n": 1})
    assert json.loads(run("checkpoint"))["state"] == {"n": 1}
    robot.workflow("seen", ["a", "b"])
    assert "a, b" in run("workflows", "seen")
    (pem := site.path / "engineer.pem").write_bytes((key := SigningKey.generate()).to_pem())
    rule = run("rule", "add", "50N", "--changed-by", key.did)
    assert "ERR_INVALIDATION_DENIED" in run("rule", "change", rule, "80N", code=1)
    run("rule", "change", rule, "40N", "--key", pem)
    assert [one["text"] for one in json.loads(run("rule", "list", "--json"))] == ["40N"]


def test_delegation_by_command(run, robot, robots, site):
    cart, home = robots("cart", "cart"), site.data
    goal = run("goal", "add", "Transport")
    run("goal", "delegate", goal, cart.did)
    run("goal", "export", goal, site.path / "job.mg")
    site.data = site.path / "cart"
    run("goal", "trust", robot.did)
    assert "Transport" in run("goal", "receive", site.path / "job.mg")
    run("goal", "satisfy", goal, "--evidence", cart.observe("eye", "there").address)
    run("export", site.path / "result.mg")
    site.data = home
    run("import", site.path / "result.mg")
    assert robot.find(goal).state == "satisfied"


def test_the_demo(site, monkeypatch):
    monkeypatch.setenv("GRAINWIRE_MICROPYTHON", program("micropython"))
    demo = site.start(*site.command("demo", "mission", "--http", "127.0.0.1:0"))
    with served.client(served.address_in(demo.expect("see it at"))) as page:
        assert page.get("/healthz").json() == {"status": "ok", "gateway": True}
    said = demo.finish()
    for words in ("under MicroPython", "resuming grasp", "rolling back", "ERR_INVALIDATION_DENIED"):
        assert words in said
    assert "own board cuts the motor" in said and "breach: force.contact on wrist read" in said
    goals = json.loads(site.cli("goal", "list", "--json"))
    assert [g["description"] for g in goals if g["state"] != "satisfied"] == [
        "Place part A in bin B"
    ]
    calls = [g for g in site.grains("--type", "tool") if g["tool_phase"] == "call"]
    names = "drive look grasp grasp lift drive lower back_off drive lower release lift"
    assert [call["tool_name"] for call in calls] == names.split()
    exported, site.data = site.data / "mission.mg", site.path / "empty"
    site.cli("import", exported)
    assert "whole" in site.cli("verify")
    assert json.loads(site.cli("goal", "list", "--json")) == goals


def test_waiting_by_command_keeps_the_reason_and_the_evidence(run, robot):
    goal = robot.goal("Fasten", until="torque == 5")
    seen = [robot.observe("torque", 5).address, robot.observe("eye", "flush").address]
    run("goal", "satisfy", goal.address, "--wait", 5, "--reason", "by hand", "--evidence", seen[1])
    assert (goal.state, goal.reason, goal.evidence) == ("satisfied", "by hand", seen)
