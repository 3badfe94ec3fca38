"""Times one reading through each encoder, and through a dict of its fields and `json.dumps`.

On the Unix port the unit is the microsecond. On the emulated Cortex-M it is the instruction.
"""

import gc
import json
import sys
import time

import machine

import grainlet
from grainlet._runtime import load

EMULATED = sys.platform == "qemu"
COUNT, ROUNDS = (500, 1) if EMULATED else (int(sys.argv[1]), 9)
TIMER = 0x40000000  # control, then a value that counts down at 25 MHz: once in 40 instructions


def cost(run: object) -> int:
    gc.collect()
    if EMULATED:
        machine.mem32[TIMER + 4] = machine.mem32[TIMER + 8] = 1 << 29
        machine.mem32[TIMER] = 1
        run()
        return 40 * ((1 << 29) - machine.mem32[TIMER + 4])
    started = time.ticks_us()
    run()
    return time.ticks_diff(time.ticks_us(), started)


def with_json() -> None:
    for step in range(COUNT):
        json.dumps(
            {
                "type": "observation",
                "observer_id": "bme280-1",
                "observer_type": "temperature",
                "namespace": "shared",
                "subject": "boiler-room",
                "relation": "mg:perceives",
                "object": 2153 + (step & 63),
                "unit": "°C",
                "confidence": 1.0,
                "created_at": 220000000 + step,
            }
        )


def with_short_json() -> None:
    for step in range(COUNT):
        json.dumps({"id": "bme280-1", "value": 2153 + (step & 63), "time": 220000000 + step})


def with_encoder(name: str) -> object:
    shape = grainlet.Observation(
        "bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2
    )
    shape._use(load(name))
    buffer = bytearray(512)

    def run() -> None:
        for step in range(COUNT):
            shape.encode_into(buffer, 2153 + (step & 63), 220000000 + step, 500)

    return run


def allocated(run: object) -> float:
    global COUNT
    count, COUNT = COUNT, 200
    gc.collect()
    gc.disable()
    before = gc.mem_alloc()
    run()
    after = gc.mem_alloc()
    gc.enable()
    COUNT = count
    return (after - before) / 200


runs = {"json": with_json, "short": with_short_json, "bytecode": with_encoder("_encode")}
runs["viper"] = with_encoder("_encode_viper")
best = dict.fromkeys(runs, 1 << 29)
for _ in range(ROUNDS):  # in turns, so that a busy moment costs them all alike
    for name, run in runs.items():
        best[name] = min(best[name], cost(run))
print(json.dumps({name: [best[name] / COUNT, allocated(run)] for name, run in runs.items()}))
