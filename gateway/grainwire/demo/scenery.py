"""A made-up past for the demo, so that every view of the page has something to show."""

import math
import random
from contextlib import closing
from pathlib import Path

from ..exchange.choices import Notes
from ..exchange.history import History
from ..mission.robot import Robot
from ..mission.step import Step
from ..store.sqlite.folder import DataFolder
from ..times import DAY_MS, now_ms

PLACES = {
    "boiler": ("boiler room", "10.5,1"),
    "arm": ("workbench", "2,6.5"),
    "door": ("back door", "11.5,7"),
}
_ROUND = {
    "the shop floor": [
        (0.5, 0.8, "The charging dock is clear", "dock"),
        (0.9, 3.0, "A pallet of steel blanks stands by the wall", None),
        (1.6, 5.2, "A painted part lies on the workbench, still wet", None),
        (3.6, 5.0, "The lathe is switched off", "lathe"),
        (4.3, 3.6, "Oil has spilled on the floor by the lathe", None),
    ],
    "the store room": [
        (6.4, 4.6, "Shelf 7 holds three boxes of bearings", "shelf 7"),
        (7.6, 6.2, "A ladder blocks half of the aisle", None),
        (9.6, 6.4, "A can of oil stands open on the top shelf", None),
    ],
    "the boiler room": [
        (10.4, 4.2, "The fire extinguisher is in its bracket", "extinguisher"),
        (9.4, 2.2, "The boiler's gauge reads 1.4 bar", None),
        (8.0, 1.2, "Water drips slowly from a pipe joint", None),
    ],
}
_STEP_MS = 1_200_000
_OUTAGE_DAYS = (140, 152)
_OVERHEATED_MS = 75 * DAY_MS


def furnish(folder: DataFolder) -> None:
    print("  Storing a year of readings ...", flush=True)
    _add_year(folder)
    print("  Storing the robot's round ...", flush=True)
    _add_memories(folder.path)


def _add_year(folder: DataFolder) -> None:
    """The boiler room's temperature, as if imported: with an outage, and one hot reading."""
    chance, end = random.Random(0), now_ms() - 60_000
    fields = {"observer_id": "bme280-1", "observer_type": "temperature", "subject": "boiler-room"}
    with closing(History(folder, "boiler", Notes())) as history:
        sensor = history.sensor(None, {**fields, "object": "", "context": {"unit": "°C"}})
        readings, weather = [], 0.0
        for age in range(0, 365 * DAY_MS, _STEP_MS):
            turn = math.tau * age / DAY_MS
            value = 24 - 2.5 * math.cos(turn / 365) + 0.7 * math.sin(turn) + weather
            value += 11 * (age == _OVERHEATED_MS)
            weather = 0.997 * weather + chance.gauss(0, 0.05)
            if not _OUTAGE_DAYS[0] < age / DAY_MS < _OUTAGE_DAYS[1]:
                readings.append((sensor, end - age, f"{value:.2f}"))
        history.add(readings)
        history.file(lambda _count: None)


def _add_memories(data: Path) -> None:
    """A robot's round of the workshop in the last hour."""
    from ..memory.memory import SpatioTemporalMemory  # it loads numpy

    moment = now_ms() / 1000 - 3600
    with SpatioTemporalMemory(data) as memory:
        for room, sights in _ROUND.items():
            memory.start_episode(room)
            for x, y, text, entity in sights:
                moment += 240
                memory.add_pose(x, y, timestamp=moment)
                memory.add(text, x, y, timestamp=moment, layer_name="camera")
                if entity:
                    memory.add_entity(entity, x + 0.3, y - 0.4, timestamp=moment)
            memory.end_episode()


def pursue_goals(data: Path) -> None:
    """Judged on the live boards. One is met and one fails, so that each has a trace."""

    def hold_still(step: Step) -> None:
        step.require("imu-1.az > 9")

    def warm_up(step: Step) -> None:
        step.require("bme280-1 > 30", timeout=1.5)

    with Robot(data, "rover") as robot:
        robot.rule("Never apply more than 50 N", limit="force <= 50", reason="People work here")
        round_ = robot.goal("Check the workshop", priority=2)
        frost = round_.subgoal("Make sure that nothing can freeze", until="bme280-1 > 5")
        frost.wait(3)
        drying = robot.workflow("wet_part", [hold_still, warm_up])
        round_.subgoal("Dry the painted part", workflow=drying, after=frost).run(3)
        round_.subgoal("Report the oil by the lathe")
