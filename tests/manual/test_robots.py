"""The pages for a robot's programmer."""

import json
import re
import subprocess
import sys

from grainwire import Robot
from grainwire.cli.parser import parse
from support import bags
from support.model_server import ModelServer
from support.needs import ROOT
from support.site import wait_for


def test_the_tutorial(manual, site, store):
    page = manual("docs/tutorials/robot.md")
    page.follow(until="store.follow")
    wait_for(lambda: store.query(observer_id="force")["total"])  # a reader takes longer to type
    page.follow(until="grainwire trace")
    with Robot(site.data, "reader") as robot:
        (failed,) = robot.goals("failed")
        page.swaps["5dd29faccef3"] = failed.address[:12]
    page.follow()


def test_live_readings(manual, site):
    page = manual("docs/how-to/live-readings.md")
    page.follow(until="store.follow")
    config = site.enrol("wrist")
    site.gateway()
    site.board(config, (site.path / "main.py").read_text(), preamble=False)
    page.follow()


def test_ros2(manual, site):
    bags.write(site.path / "patrol", bags.patrol())
    manual("docs/how-to/ros2.md").follow()
    assert len(bags.read(site.path / "patrol.mcap")["/rover/cabin_air"]) == 101


def test_language_models(manual):
    def answer(request):
        if request.path == "/api/embed":
            return {"embeddings": [[len(text), 1] for text in request.body["input"]]}
        return request.says("A cat sleeps in the kitchen.")

    page = manual(name := "docs/how-to/language-model.md")
    with ModelServer(answer) as server:
        page.swaps["http://localhost:11434"] = server.url
        page.follow()
    assert {request.path for request in server.requests} == {"/api/embed", "/api/chat"}
    assert "A cat sleeps in the kitchen." in page.names["summary"]
    (entry,) = re.findall(r"```json\n(.*?)```", (ROOT / name).read_text(), re.S)
    assert parse(json.loads(entry)["mcpServers"]["robot"]["args"]).handler.__name__ == "mcp"


def test_the_memory(manual, site):
    page = manual(name := "docs/reference/memory.md")
    page.follow()
    site.closing(page.names["memory"])
    with Robot(site.data, "arm") as robot:
        robot.observe("force", 12, unit="N")
    cells = re.findall(r"^\| .* \| `(.*)` \|$", (ROOT / name).read_text(), re.M)
    assert cells
    for cell in cells:
        if cell.startswith("grainwire "):
            parse(cell.split()[1:])
        else:
            assert eval("memory." + cell.removeprefix("memory."), page.names)


def test_missions(manual, site):
    manual("docs/reference/missions.md").follow()
    calls = [one for one in site.grains("--type", "tool") if one["tool_phase"] == "call"]
    assert [one["tool_name"] for one in calls] == ["tighten", "fetch", "wrap", "wrap"]
    third = subprocess.run([sys.executable, "pack.py"], capture_output=True, text=True)
    assert third.stdout == "fetching\n"  # a new box
