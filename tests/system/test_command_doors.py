"""A board's commands and settings, from HTTP, a robot, Home Assistant and MCP."""

import asyncio
import json
import os
import time

import pytest
from mcp import Client, StdioServerParameters, stdio_client

from grainwire import CommandError, GrainwireError, Robot
from support.beds import Bed, greenhouse, orders, running
from support.listener import listening
from support.served import client, serving
from support.site import wait_for


def test_http_needs_the_token_and_says_how_it_went(site):
    bed = Bed(site, "bed", None)
    gateway, url = serving(site)
    bed.power_on().ready()
    url += "/api/v1/devices"
    with client(url) as anyone, client(url, site.cli("token").strip()) as owner:
        for path in ("/bed/commands/pump", "/bed/settings"):
            assert anyone.post(path, json={"lamp": True}).status_code == 401
        for path, body, status, said in (
            ("/shed/commands/pump", "{}", 404, "no enrolled device"),
            ("/bed/commands/flood", "{}", 400, "has no command"),
            ("/bed/commands/pump", '{"seconds": 0}', 400, "from 1 to 600"),
            ("/bed/commands/echo", '{"a": NaN}', 400, "only what JSON can hold"),
            ("/bed/commands/pump", "[1]", 400, "a JSON object"),
            ("/bed/settings", '{"link": "usb"}', 400, "has no setting 'link'"),
            ("/bed/settings", '{"label": "\\ud800"}', 400, "only what JSON can hold"),
            ("/bed/settings", "{}", 400, "name a setting"),
        ):
            answer = owner.post(path, content=body, headers={"content-type": "application/json"})
            assert (answer.status_code, said in answer.json()["error"]) == (status, True), path
        assert orders(site) == []

        done = owner.post("/bed/commands/pump", json={"seconds": 4}).json()
        assert (done["outcome"], done["result"]) == ("done", {"litres": 2})
        assert "over HTTP" in site.cli("trace", done["address"])
        assert owner.post("/bed/commands/jam").json()["reason"] == "OSError: the valve is stuck"
        assert owner.post("/bed/settings", json={"lamp": True}).json()["outcome"] == "done"
        owner.post("/bed/commands/say", json={"text": "<b>"})
        assert wait_for(lambda: anyone.get("/bed/log").json()["lines"])[0]["text"] == "<b>"
        bed.close()
        assert (
            owner.post("/bed/settings?wait=0", json={"lamp": False}).json()["outcome"] == "waiting"
        )
        lamp = anyone.get("/bed/controls").json()["settings"]["lamp"]
        assert (lamp["value"], lamp["wanted"]) == (True, False)
        assert owner.post("/bed/commands/pump?timeout=1").json()["outcome"] == "not delivered"
    assert "Traceback" not in gateway.stop()


def test_a_robots_rule_refuses_a_call_and_the_trace_shows_it(site):
    bed = running(site).ready()

    def water(step):
        return step.call("bed", "pump", seconds=30)

    def soak(step):
        step.call("bed", "pump", seconds=300)

    with Robot(site.data, "gardener") as robot:
        robot.rule("never flood the bed", limit="seconds <= 60")
        assert robot.call("bed", "echo", {"timeout": 1}, force=20) == {"timeout": 1, "force": 20}
        for seconds in (61, [61], "a lot", None):
            with pytest.raises(CommandError, match="never flood the bed") as refusal:
                robot.call("bed", "echo", seconds=seconds)
            assert refusal.value.outcome == "refused"
        with pytest.raises(CommandError, match="seconds must be given, for the rule 'never"):
            robot.call("bed", "pump")
        with pytest.raises(CommandError, match="failed: OSError: the valve is stuck"):
            robot.call("bed", "jam")
        with pytest.raises(GrainwireError, match="a timeout is above 0"):
            robot.call("bed", "pump", timeout="soon")
        goal = robot.goal("Water the bed", workflow=robot.workflow("water", [water, soak]))
        robot.work()
        assert goal.state == "failed"
    shown = site.cli("trace", goal.address)
    for line in (
        'command: bed.pump: done ({"litres": 15.0})',
        "command: bed.pump: refused: seconds = 300 breaks the rule 'never flood the bed'",
        "bed.pump(seconds=300), asked by gardener",
        "rule: gardener constraint never flood the bed",
    ):
        assert line in shown
    assert bed.output.count("pumping") == 1
    site.cli("verify")


@pytest.mark.parametrize("kind", ["embedded", "mosquitto"])
def test_home_assistant_gets_an_entity_for_what_a_board_declares(site, kind):
    link, options = site.link(kind)
    more = "node.command('valve', open=bool)(lambda open: print('valve', open))"
    bed = Bed(site, "bed", link, greenhouse(more))
    gateway = site.gateway(*options, "--home-assistant")
    heard = listening(site, kind)
    bed.power_on()

    def entities():
        configs = heard.on("homeassistant/device/+/config")
        return (
            {e["name"]: e for e in json.loads(configs[-1])["components"].values()}
            if configs
            else {}
        )

    def operate(name, payload, state=None):
        heard.client.publish(known[name]["command_topic"], payload, retain=name == "pump")
        if state:
            wait_for(lambda: heard.on(known[name]["state_topic"])[-1:] == [state])

    wait_for(lambda: "valve" in entities())
    known = entities()
    platforms = {name: known[name]["platform"] for name in ("interval_s", "lamp", "label", "jam")}
    assert platforms == {"interval_s": "number", "lamp": "switch", "label": "text", "jam": "button"}
    assert (known["pump"]["min"], known["pump"]["max"]) == (1, 600)
    operate("interval_s", "0")
    operate("lamp", "maybe")
    operate("interval_s", "300.0", "300")
    operate("lamp", "ON", "ON")
    operate("valve", "ON", "ON")
    operate("jam", "PRESS")
    operate("pump", "20", "20")
    assert bed.call("report") == [1, 300, "tomatoes", True]
    said = gateway.stop()
    assert "the valve is stuck" in said and "lamp cannot take" in said and "Traceback" not in said
    if kind == "mosquitto":  # which has retained the pump's message
        site.gateway(*options, "--home-assistant")
        bed.call("report", "--timeout", 30)
        time.sleep(3)
    assert (bed.output.count("pumping 20"), bed.output.count("valve True")) == (1, 1)


def test_a_model_may_run_commands_only_when_asked_and_within_the_rules(site):
    bed = running(site).ready()
    with Robot(site.data, "gardener") as robot:
        robot.rule("never flood the bed", limit="seconds <= 60")

    async def talk(*options):
        program, *arguments = site.command("mcp", *options)
        server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
        async with Client(stdio_client(server)) as model:
            calls = [("list_commands", {})] + [
                ("call_command", {"device": "bed", "command": "pump", "arguments": {"seconds": n}})
                for n in (10, 100)
            ]
            return [(await model.call_tool(*call)).content[0].text for call in calls]

    assert all("Unknown tool" in text for text in asyncio.run(talk("--allow-writes")))
    listed, done, refused = asyncio.run(talk("--allow-commands"))
    assert "bed: pump(seconds: a whole number from 1 to 600)" in listed
    assert done == 'done: {"litres": 5.0}' and "never flood the bed" in refused
    assert bed.output.count("pumping") == 1
