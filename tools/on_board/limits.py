"""Prints what limits cost a chip, as JSON: heap in bytes, and times in microseconds."""

import gc
import json
import time

import grainlet

ROUNDS = 20
reached = [0]


def held() -> int:
    gc.collect()
    return gc.mem_alloc()


def stop() -> None:
    reached[0] = time.ticks_us()


def cost(record: object, value: float, to_breach: bool = False) -> int:
    gc.collect()
    total = 0
    for _ in range(ROUNDS):
        began = time.ticks_us()
        record(value)
        total += time.ticks_diff(reached[0] if to_breach else time.ticks_us(), began)
    return total // ROUNDS


node = grainlet.Node(link="uart:0")
force = node.sensor("force", "force", unit="N", decimals=2)
node.poll()
found = {"record_scaled, with no limit": cost(force.record_scaled, 1000)}
marks = [held()]
node.command("pump")(stop)
node.poll()
marks.append(held())
force.on_breach(stop)
node.poll()
marks.append(held())
limit = '[{"rule": "0123456789abcdef", "sensor": "force", "channel": "", "high": "50"}]'
node._obeying()._limits.change(json.loads(limit))
node.poll()
marks.append(held())
found["record_scaled, within a limit"] = cost(force.record_scaled, 1000)
found["from record_scaled to on_breach"] = cost(force.record_scaled, 8000, True)
found["from record to on_breach"] = cost(force.record, 80.0, True)
names = ("the code for orders", "the first on_breach", "one limit")
print(json.dumps([found, {name: marks[n + 1] - marks[n] for n, name in enumerate(names)}]))
