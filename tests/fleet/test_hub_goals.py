"""On the hub, a goal is never judged on another gateway's sensor of the same name."""

from grainwire import Robot
from grainwire.mission.tools import tools
from grainwire.times import now_ms
from grainwire.tools import dispatch
from support import reference
from support.fleet_views import AIR, Board


def test_a_name_that_two_gateways_use_must_say_which(fleet, north, south):
    with Robot(north.data, "arm") as robot:
        goals = {
            device: robot.goal(f"Warm {device}", until="air > 15", device=device).address
            for device in ("probe", "probe@north", "probe@south")
        }
    for value, station in ((1000, north), (2000, south)):
        sync = reference.sync(0, now_ms())
        board = Board(station, "probe").id
        station.desk.send(0, [(AIR, 1, [value])], device=board, own_sync=sync, latest=sync)
        station.sync()
    judged = {
        device: dispatch(tools(fleet.hub), "judge_goal", {"goal": goal})
        for device, goal in goals.items()
    }
    states = [answer.data["verdict"]["state"] for answer in judged.values()]
    assert states == ["unknown", "unmet", "met"], [answer.text for answer in judged.values()]
    assert "air on probe@north or air on probe@south" in judged["probe"].text
