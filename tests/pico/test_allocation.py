"""MicroPython takes a large frame from the heap and frees it again, which no counter shows.

Only the search for room does, in the chip's own time, which is the same at every run.
"""

import json
from dataclasses import replace

import pytest

from pico.board import RUNTIME, library_files
from support.chip import new_pico

CONFIG = {"version": 1, "name": "b", "device": "11" * 8, "key": "22" * 32, "key_number": 1}
PROGRAM = """
import gc, io, json, machine, micropython, time, grainlet

node = grainlet.Node(link="uart:0")
group = grainlet.SyncGroup("capture")
shapes = {"one": {}, "channels": {"channels": ("y", "x"), "sync_group": group}}
shapes["channels"]["valid"] = (-500, 500)
values = {"one": -2153, "channels": (7, -100000)}
buffer = bytearray(512)
calls = {}
for name, keywords in shapes.items():
    sensor = node.sensor(name, "t", decimals=2, **keywords)
    shape = grainlet.Observation(name, "t", decimals=2, **keywords)
    calls["record " + name] = lambda s=sensor, v=values[name]: s.record_scaled(v)
    calls["encode " + name] = lambda s=shape, v=values[name]: s.encode_into(buffer, v, 220000000, 5)
calls["next"] = group.next

limit = {"rule": "ab" * 8, "sensor": "limited", "low": "-10", "high": "10", "turn": "360"}
limited = node.sensor("limited", "t", channels=("y", "x"), live=True)
limited.on_breach(lambda: None)
node._obeying()._limits.change([dict(limit, channel=channel) for channel in "xy"])
calls["record within limits"] = lambda: limited.record_scaled((1, 355))
calls["record a breach"] = lambda: limited.record_scaled((1, 20))

def write(writer):
    writer.begin(1, 3, 220000000)
    writer.key(b"a")
    writer.array(4)
    writer.integer(-70000)
    writer.real(2153, 2)
    writer.boolean(True)
    writer.map(0)
    writer.key(b"b")
    writer.text("°C")
    writer.key(b"ca")
    writer.created_at()
    writer.end()

for name, target in (("buffer", buffer), ("stream", io.BytesIO(bytearray(9999)))):
    calls["write to a " + name] = lambda w=grainlet.Writer(target): write(w)

def large_frame():
    a = b = c = d = e = f = g = h = i = j = k = l = 0
calls["a large frame"] = large_frame

def cost(call):
    began = time.ticks_us()
    for _ in range(20):
        call()
    return time.ticks_diff(time.ticks_us(), began)

kept = [bytes(40) for _ in range(600)]
for size in (100, 40):  # the holes that loading left
    gc.collect()
    kept.append([bytes(size) for _ in range(100)])
found = {}
for name, call in calls.items():
    gc.collect()
    cost(call)
    unlocked = cost(call)
    micropython.heap_lock()
    locked = cost(call)
    micropython.heap_unlock()
    found[name] = (unlocked - locked) // 20
print(json.dumps(found))
"""
INTERRUPTED = """
import machine, time, grainlet

node = grainlet.Node(link="usb", ring=4000, spool_kb=0)
sensors = [node.sensor("one", "t"), node.sensor("two", "t", channels=("x", "y"))]
pair = [0, 0]
taken = [0, 0]

def interrupt(_):
    taken[0] += 1
    sensors[0].record_scaled(-taken[0])
    ticker.write(b".....")

ticker = machine.UART(0, 57600)  # it interrupts as its queue falls to four bytes
ticker.irq(interrupt, machine.UART.IRQ_TXIDLE, hard=True)
for value in range(1, 1001):
    if ticker.txdone():  # at the start, and if USB has held an interrupt up for too long
        ticker.write(b".....")
    pair[0] = pair[1] = value
    sensors[value & 1].record_scaled(value if not value & 1 else pair)
ticker.irq(None)
ring, at, found = node._ring, 0, ([], [])
for _ in range(ring.count()):
    value, size = ring.slots[at + 2], ring.slots[at] & 255
    assert ring.slots[at + size - 1] == value
    found[value > 0].append(abs(value))
    at += size
expected = (list(range(1, taken[0] + 1)), list(range(1, 1001)))
print(found == expected, taken[0] > 100, at == ring.used)
"""


@pytest.fixture(params=["viper", "bytecode"])
def pico(request, site):
    made = new_pico(site, paced=False)
    runtime = RUNTIME if request.param == "viper" else replace(RUNTIME, mpy=RUNTIME.mpy & 255)
    made.write(library_files(runtime) | {"grainlet.json": json.dumps(CONFIG).encode()})
    return made


def test_a_busy_heap_costs_the_same_locked_and_unlocked(pico):
    extra_us = json.loads(pico.run(PROGRAM))
    assert extra_us.pop("a large frame") > 200
    assert len(extra_us) == 9 and all(abs(extra) <= 3 for extra in extra_us.values()), extra_us


def test_recording_in_a_hard_interrupt_in_the_middle_of_recording(pico):
    assert pico.run(INTERRUPTED) == "True True True\n"
