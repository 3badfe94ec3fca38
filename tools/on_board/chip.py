"""The main program of `bench pico`. It writes its figures, in microseconds, to UART 0 as JSON.

It starts twice: cold, and then from a deep sleep, as a battery node does.
"""

import gc
import json
import os
from time import sleep_ms, sleep_us, ticks_diff, ticks_us

import machine


def held() -> int:
    gc.collect()
    return gc.mem_alloc()


def report(name: str, value: object) -> None:
    uart.write(json.dumps([name, value]) + "\n")
    sleep_ms(20)


def reading_as_json(value: int) -> str:
    return json.dumps(
        {
            "t": "observation",
            "oid": "bme280-1",
            "otype": "temperature",
            "ns": "shared",
            "s": "boiler-room",
            "r": "mg:perceives",
            "o": value,
            "u": "°C",
            "c": 1.0,
            "ca": 220000000,
        }
    )


def timed_poll() -> int:
    started = ticks_us()
    node.poll(20)
    return ticks_diff(ticks_us(), started)


def connect() -> int:
    """Returns the longest poll."""
    longest = 0
    while not (node.connected and node.time()):
        longest = max(longest, timed_poll())
        sleep_ms(5)
    return longest


def paced(rate: int, count: int) -> list[int]:
    """The time spent in `record_scaled` and `poll`, the time in all, and the longest poll."""
    busy = longest = 0
    period = 1_000_000 // rate
    air.record_scaled(0)  # so that as many acks as frames are counted
    node.poll(20)
    sleep_us(period)
    began = ticks_us()
    for step in range(count):
        started = ticks_us()
        air.record_scaled(2153 + (step & 63))
        node.poll(20)
        ended = ticks_us()
        took = ticks_diff(ended, started)
        busy += took
        if took > longest:
            longest = took
        sleep_us(max(0, (step + 1) * period - ticks_diff(ended, began)))
    elapsed = ticks_diff(ticks_us(), began)
    assert node.flush(60000)
    return [count, busy, elapsed, longest]


def flat_out(count: int) -> list[int]:
    """Until the last is acked. A reading that finds the ring full is offered again."""
    taken = longest = 0
    began = ticks_us()
    while taken < count:
        for _ in range(50):
            taken += air.record_scaled(2153 + (taken & 63))
        longest = max(longest, timed_poll())
    assert node.flush(60000)
    return [taken, ticks_diff(ticks_us(), began), longest]


def printing(count: int) -> list[int]:
    began = ticks_us()
    for step in range(count):
        print(reading_as_json(2153 + (step & 63)))
    return [count, ticks_diff(ticks_us(), began)]


def backlog(count: int) -> int:
    """The longest poll while readings that were spooled one by one are sent."""
    for step in range(count):
        air.record_scaled(step)
        node.close()
    longest = 0
    while node.pending:
        longest = max(longest, timed_poll())
        sleep_ms(5)
    return longest


uart = machine.UART(0, 115200)
cold = "grainlet.sleep" not in os.listdir()
before = held()
importing = ticks_us()

import grainlet  # noqa: E402

node = grainlet.Node("grainlet.json")
report("cold start" if cold else "waking", ticks_diff(ticks_us(), importing))
if cold:
    node.deepsleep(300)
air = node.sensor("bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2)
report("handshake", connect())
air.record_scaled(0)
assert node.flush(60000)
if node.status()["sha256"] == "bytecode":
    report("100 Hz", paced(100, 500))
else:
    report("1 Hz", paced(1, 20))
    report("100 Hz", paced(100, 1000))
    report("1 kHz", paced(1000, 10000))
    report("refused", node.status()["refused"])
    report("flat out", flat_out(40000))
    report("heap", held() - before)
    report("peer", printing(2000))
report("backlog", backlog(100))
report("heap with the spool", held() - before)
report("done", node.status())
