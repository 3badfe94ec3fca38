"""A robot's store with boards on the real ingest, and a clock that a test can move."""

import time
from collections import Counter

from grainwire import encode
from grainwire.mission import catching_up
from grainwire.service.live import Completeness
from grainwire.times import now_ms

from . import reference
from .desk import OFFSET, Desk


def _hold_nothing_back(monkeypatch):
    """For a test that commits its boards' readings by itself, and so has no gateway to ask."""

    def all_current(_folder, devices, *_, **__):
        return dict.fromkeys(devices, Completeness(True, None))

    monkeypatch.setattr(catching_up, "bring_up_to_date", all_current)


class Workshop:
    def __init__(self, path, monkeypatch):
        self.desk = Desk(path)
        self._sent = Counter()
        self._ahead_ms = 0
        monkeypatch.setattr(time, "time_ns", self._time_ns)
        _hold_nothing_back(monkeypatch)
        self.desk.uptime = 10_000_000

    def _time_ns(self):
        return (OFFSET + self.desk.uptime + self._ahead_ms) * 1_000_000

    def pass_time(self, ms):
        self.desk.uptime += ms

    def set_host_clock(self, by_ms):
        self._ahead_ms += by_ms

    def report(self, sensor, *values, device="wrist", ago_ms=0, **keywords):
        """A reading for each value, a millisecond apart. Returns the last one's grain."""
        identity = device.encode().ljust(8)
        if not self.desk.folder.devices.find(device):
            self.desk.enrol(device, identity)
            self.desk.restart()
        shape = reference.definition(sensor, "force_torque", decimals=1, **keywords)
        self.pass_time(len(values))
        first = self.desk.uptime - len(values) + 1 - ago_ms
        scaled = [[round(v * 10) for v in (x if isinstance(x, tuple) else [x])] for x in values]
        readings = [(shape, first + n, value) for n, value in enumerate(scaled)]
        sync = reference.sync(self.desk.uptime - 100_000, OFFSET)
        self.desk.send(self._sent[device], readings, device=identity, own_sync=sync, latest=sync)
        self._sent[device] += len(values)
        return self.desk.stored(device=device, observer_id=sensor)[-1]


def plain(kind, key=None, **fields):
    """A grain as a user writes it."""
    return encode({"type": kind, "created_at": now_ms()} | fields, key=key)


def plain_goal(description="Fasten", key=None, **fields):
    return plain("goal", key, **{"description": description, "goal_state": "active"} | fields)


class PowerCutError(BaseException):
    """Nothing catches it, as with a kill."""


class Steps(dict):
    """Functions that note their calls. A step's script is what it returns or raises, in turn."""

    def __init__(self, names, **scripts):
        self.done = []
        self.scripts = {name: iter(script) for name, script in scripts.items()}
        super().__init__(dict.fromkeys(names.split(), self._do))

    def _do(self, step):
        self.done.append(step.name + "!" * step.interrupted)
        step.state["count"] = step.state.get("count", 0) + 1
        outcome = next(self.scripts.get(step.name, iter(())), None)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome
