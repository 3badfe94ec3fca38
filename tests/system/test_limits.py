"""Verdicts, breaches and limits, with a gateway and boards as real processes."""

import json
import shutil
import signal
import tarfile
import urllib.request
from contextlib import closing

import pytest

from grainwire import Robot, SigningKey, Store
from grainwire.mission import catching_up
from processes import enrolled, free_port
from support.commands import refuse, succeed
from support.needs import ROOT
from support.site import Site, wait_for

# It records at 200 Hz. Each line that it is sent is a statement to run, between polls.
PROGRAM = """
    import select
    force = node.sensor("force", "force", unit="N", decimals=1)
    level, trips = 10, []
    if hasattr(force, "on_breach"):
        force.on_breach(lambda: trips.append(1))

    def trips_at(*values):
        return [v for v in values if trips.clear() or force.record(v) is None or trips]

    print("ready")
    while True:
        if select.select([sys.stdin], [], [], 0.005)[0]:
            said = None
            exec(sys.stdin.readline())
            print("done", said)
        force.record(level)
        node.poll()
"""


class Rig:
    def __init__(self, site):
        self.site, self.http = site, f"127.0.0.1:{free_port()}"
        self.config = enrolled(site.data, "wrist", site.url)
        self.start_gateway()
        self.start_board()
        self.engineer = SigningKey.generate()
        with Store(site.data) as store:
            wait_for(lambda: store.query(device="wrist")["total"])

    def start_gateway(self):
        listen = ("--listen", f"127.0.0.1:{self.site.port}")
        self.gateway = self.site.gateway(*listen, "--http", self.http)

    def start_board(self):
        self.board = self.site.board(self.config, PROGRAM, "cpython")
        self.board.expect("ready")

    def run(self, statement, board=None):
        board = board or self.board
        board.popen.stdin.write(statement.encode() + b"\n")
        board.popen.stdin.flush()
        return board.expect("done").removeprefix("done").strip()

    def trips_at(self, *values):
        return json.loads(self.run(f"said = trips_at(*{values})"))

    def robot(self):
        return Robot(self.site.data, "arm")

    def cli(self, *words):
        return succeed(self.site.data, *words)

    def listed(self, what):
        return json.loads(self.cli("rule", what, "--json"))

    def await_limits(self, count=1):
        wait_for(lambda: [one["state"] for one in self.listed("limits")] == ["held"] * count)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("limits"))) as site:
        yield Rig(site)


def in_a_step(robot, function):
    return robot.run(robot.workflow(function.__name__, [function]))


def test_a_verdict_rests_on_readings_up_to_the_call_or_is_unknown(rig, monkeypatch):
    def press(step):
        rig.run("level = 10")
        step.require("force < 50")
        rig.run("level = 90")
        step.sleep(0.2)
        step.require("force < 50", timeout=0.01)

    with rig.robot() as robot:
        for _ in range(3):
            assert in_a_step(robot, press).error == "press: unmet: force < 50 (it is 90.0 N)"
        goal = robot.goal("Ease off", until="force < 50")
        for level, state in ((10, "met"), (90, "unmet"), (10, "met")):
            rig.run(f"level = {level}; force.record(level)")
            assert goal.check().state == state
        rig.run("level = 90; force.record(level)")
        assert "unmet" in refuse(rig.site.data, "goal", "satisfy", goal.address)
        rig.run("level = 10; force.record(level)")
        assert "met" in rig.cli("goal", "check", goal.address)
        rig.board.popen.send_signal(signal.SIGSTOP)
        monkeypatch.setattr(catching_up, "PATIENCE_S", 0)
        verdict = goal.check()
        rig.board.popen.send_signal(signal.SIGCONT)
        assert verdict.state == "unknown" and "it was 10.0 N, but wrist may have" in str(verdict)


def test_a_board_that_has_flushed_and_gone_is_judged_on_what_it_sent(rig, monkeypatch):
    config = enrolled(rig.site.data, "balance", rig.site.url)
    program = """
        mass = node.sensor("mass", "mass")
        for grams in range(8):
            mass.record(grams)
            node.poll()
            time.sleep(0.1)
        mass.record(40)
        node.flush(10000)
    """

    def weigh(step):
        rig.site.board(config, program, "cpython").finish()
        step.require("mass == 40", timeout=0)

    monkeypatch.setattr(catching_up, "PATIENCE_S", 0.3)
    with rig.robot() as robot:
        assert in_a_step(robot, weigh).error is None


def test_one_reading_just_before_a_step_returns_fails_it_and_is_traced(rig):
    undone = []

    def press():
        rig.run("force.record(80)")

    def back_off(step):
        rig.run("force.record(70)")
        undone.append(step.wait("force < 50").state)

    with rig.robot() as robot:
        rule = robot.rule("Gently", limit="force <= 50", changed_by=rig.engineer.did)
        flows = (robot.workflow("press", [press]), robot.workflow("undo", [back_off]))
        goal = robot.goal("Press", workflow=flows[0], rollback=flows[1])
        assert not goal.run() and undone == ["met"]
    rig.gateway.expect("breach")
    breach = rig.listed("breaches")[-1]
    assert (breach["value"], breach["rule"], breach["device"]) == ("80.0", rule.address, "wrist")
    said = rig.cli("trace", goal.address)
    assert "observed: force on wrist: 80.0 N" in said and "board: force: 80.0 N" in said


def test_a_limit_holds_on_the_board_and_only_its_engineer_loosens_it(rig):
    data, backup = rig.site.data, rig.site.path / "early.db"
    with rig.robot() as robot:
        rule = robot.rule("Gently", limit="force <= 50", changed_by=rig.engineer.did)
        rig.await_limits()
        assert rig.trips_at(50, 50.1) == [50.1]
        rig.cli("sensor", "calibrate", "wrist/force", "--scale", 2)
        rig.await_limits()
        assert rig.trips_at(25, 25.1) == [25.1]
        rig.cli("sensor", "calibrate", "wrist/force", "--offset", -30)
        rig.cli("device", "rename", "wrist", "hand")
        wait_for(lambda: rig.trips_at(50, 50.1) == [50.1])
        assert "has no setting" in refuse(data, "device", "set", "hand", "limits=[]")
        robot.change_rule(rule, "Less gently", limit="force <= 60", key=rig.engineer)
        wait_for(lambda: rig.trips_at(90, 90.1) == [90.1])
        rig.cli("backup", backup)
        robot.change_rule(rule, "Very gently", limit="force <= 10", key=rig.engineer)
        wait_for(lambda: rig.trips_at(40, 40.1) == [40.1])

        goal = robot.goal("Rest", until="force < 50")
        wait_for(goal.check)
        rig.gateway.stop()
        assert goal.check().state == "unknown" and "is not running" in str(goal.check())

    rig.board.kill()
    rig.start_board()
    assert rig.trips_at(40, 77) == [77]

    for lost in data.glob("grainwire.db*"):  # so that no rule is carried over
        lost.unlink()
    shutil.rmtree(data / "runs")
    rig.cli("restore", backup)
    rig.start_gateway()
    rig.await_limits(2)
    assert rig.trips_at(40, 40.1) == [40.1]
    rig.run("force.record(95)")
    wait_for(lambda: "65.0" in [one["value"] for one in rig.listed("breaches")])
    with urllib.request.urlopen(f"http://{rig.http}/api/v1/breaches?limit=1") as answer:
        found = json.load(answer)
    assert found == {"breaches": rig.listed("breaches")[:1], "limits": rig.listed("limits")}


def test_a_released_board_is_judged_and_watched_and_said_to_hold_no_limit(rig):
    config = enrolled(rig.site.data, "old", rig.site.url)
    with tarfile.open(ROOT / "tests/released/b333a39/firmware.tar.xz") as archive:
        archive.extractall(config.parent / "released", filter="data")
    library = next((config.parent / "released").rglob("grainlet")).parent
    program = PROGRAM.replace('sensor("force"', 'sensor("load"')
    old = rig.site.board(config, program, "cpython", env={"PYTHONPATH": str(library)})
    seen = []

    def lift(step):
        step.require("load < 20")
        rig.run("level = 30; force.record(level)", old)
        seen.append(step.check("load < 20").state)
        rig.run("force.record(80)", old)

    with rig.robot() as robot:
        robot.rule("Light loads", limit="load <= 50")
        assert "load on old read 80.0 N" in in_a_step(robot, lift).error and seen == ["unmet"]
    (limit,) = (one for one in rig.listed("limits") if one["device"] == "old")
    assert limit["state"] == "gateway only" and "earlier grainlet" in limit["why"]


def test_another_makers_reading_stops_a_step(rig):
    rig.cli("device", "add", "scale", "--http")
    token = rig.cli("token").strip()

    def weigh(step):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        url = f"http://{rig.http}/api/v1/devices/scale/readings"
        urllib.request.urlopen(urllib.request.Request(url, b'{"load": 51}', headers)).close()

    with rig.robot() as robot:
        robot.rule("Light loads", limit="load <= 50")
        assert "load on scale read 51" in in_a_step(robot, weigh).error
