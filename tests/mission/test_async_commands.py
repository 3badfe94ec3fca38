"""An async step commands a real board, and a cancel withdraws what has not been sent."""

import asyncio

from grainwire import Robot
from grainwire.mission.traces import walk
from support.beds import Bed
from support.served import client, serving
from support.site import wait_for


def test_a_cancel_withdraws_a_command_and_http_shows_the_trace(site):
    bed = Bed(site, "bed", None)
    _, url = serving(site)
    bed.power_on().ready()

    async def water(step):
        assert await step.call("bed", "pump", seconds=4) == {"litres": 2}
        bed.close()
        second = asyncio.create_task(step.call("bed", "pump", seconds=6, timeout=600))
        while len(site.grains("--type", "tool")) < 4 and not second.done():
            await asyncio.sleep(0.05)
        step.goal.cancel("rain")
        await second

    with Robot(site.data, "gardener") as robot, client(url) as page:
        goal = robot.goal("Water", workflow=robot.workflow("water", [water]))
        assert not goal.run()

        def tree():
            return page.get(f"/api/v1/traces/{goal.address}").json()

        def commands():
            return [node["summary"] for _, node in walk(tree()) if node["role"] == "command"]

        wait_for(lambda: "bed.pump: not delivered: whoever asked stopped waiting" in commands())
        assert len(commands()) == 2 and tree() == robot.trace(goal) and tree()["around"]
