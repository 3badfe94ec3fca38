"""The readings that the benchmarks use: two real recordings, and a synthetic fleet."""

import csv
import random
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timezone
from itertools import chain, cycle, islice, pairwise
from typing import Any, NamedTuple

import programs

_DATA = programs.ROOT.parent / "shared" / "data"
_OFFICE_FILES = ("datatest.txt", "datatraining.txt", "datatest2.txt")
_LONGEST_PAUSE_MS = 61_000  # hours lie between the office's three files
NO_DATA = "it needs the UCI Occupancy Detection files in ../shared/data/occupancy"
NO_POSES = "it needs TUM's fr2_desk_groundtruth.txt in ../shared/data/tum"


class Kind(NamedTuple):
    """A sensor that every board has."""

    name: str
    unit: str | None
    decimals: int
    channels: tuple[str, ...] = ()

    def keywords(self) -> dict[str, Any]:
        given = {"subject": "office", "unit": self.unit, "channels": self.channels}
        return {name: value for name, value in given.items() if value} | {"decimals": self.decimals}


class Round(NamedTuple):
    """After a pause, every sensor of every board takes a reading."""

    pause_ms: int
    values: Sequence[Sequence[Any]]  # scaled; by board, then by sensor


class Workload(NamedTuple):
    name: str
    boards: int
    kinds: Sequence[Kind]
    endless: Callable[[], Iterator[Round]]

    def rounds(self, readings: int) -> Iterator[Round]:
        """Enough of them for this many readings."""
        return islice(self.endless(), -(-readings // (self.boards * len(self.kinds))))


_OFFICE = (
    Kind("temperature", "°C", 2),
    Kind("humidity", "%", 2),
    Kind("light", "lx", 1),
    Kind("co2", "ppm", 1),
    Kind("moisture", "kg/kg", 6),
    Kind("occupancy", None, 0),
)
_POSE = Kind("pose", None, 4, ("tx", "ty", "tz", "qx", "qy", "qz", "qw"))


def office(boards: int = 1, sensors: int = len(_OFFICE)) -> Workload | None:
    """An office's sensors, read once a minute. Each board replays the same two weeks."""
    paths = [_DATA / "occupancy" / name for name in _OFFICE_FILES]
    if not all(path.exists() for path in paths):
        return None
    rows = list(chain(*(list(csv.reader(path.read_text().splitlines()))[1:] for path in paths)))
    times = [datetime.fromisoformat(row[1]).replace(tzinfo=timezone.utc) for row in rows]
    kinds = _OFFICE[:sensors]
    values = [
        [round(float(text) * 10**kind.decimals) for text, kind in zip(row[2:], kinds, strict=False)]
        for row in rows
    ]
    name = f"Office, {sensors} sensor{'s' * (sensors > 1)} a minute"
    return _replay(name, boards, kinds, [time.timestamp() for time in times], values)


def poses() -> Workload | None:
    """A camera's pose from motion capture: seven channels, 300 times a second."""
    path = _DATA / "tum" / "fr2_desk_groundtruth.txt"
    if not path.exists():
        return None
    lines = [line.split() for line in path.read_text().splitlines() if not line.startswith("#")]
    values = [[[round(float(text) * 10_000) for text in line[1:]]] for line in lines]
    return _replay("Poses, 7 channels", 1, [_POSE], [float(line[0]) for line in lines], values)


def fleet(boards: int = 200, sensors: int = 4, period_ms: int = 1005) -> Workload:
    """Each value takes a random walk. A period just over a second gives each round its commit."""

    def endless() -> Iterator[Round]:
        chance = random.Random(0)
        levels = [[2150, 4000, 4300, 7200][:sensors]] * boards
        while True:
            levels = [[level + chance.randint(-9, 9) for level in board] for board in levels]
            yield Round(period_ms + chance.randint(-2, 2), levels)

    return Workload(f"Fleet of {boards} by {sensors}", boards, _OFFICE[:sensors], endless)


def _replay(
    name: str, boards: int, kinds: Sequence[Kind], seconds: list[float], values: list[Any]
) -> Workload:
    steps = [round(1000 * (b - a)) for a, b in pairwise(seconds)]

    def endless() -> Iterator[Round]:
        chance = random.Random(0)
        for step, row in cycle(zip([steps[0], *steps], values, strict=True)):
            # A board's times are not whole seconds, which would compress better.
            jitter = chance.randint(-2, 2) if step >= 1000 else 0
            yield Round(min(step, _LONGEST_PAUSE_MS) + jitter, [row] * boards)

    return Workload(name, boards, kinds, endless)
