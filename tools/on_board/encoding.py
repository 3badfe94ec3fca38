"""Times one reading through each encoder, and through a dict of its fields and `json.dumps`.

The arguments are the number of readings in a round, and of small objects to keep on the heap.
"""

import gc
import json
import sys
import time

COUNT = int(sys.argv[1])
ROUNDS = 1 if sys.platform == "rp2" else 9  # an emulator's time does not vary
kept = [bytes(40) for _ in range(int(sys.argv[2]))]


def cost(run: object) -> int:
    gc.collect()
    started = time.ticks_us()
    run()
    return time.ticks_diff(time.ticks_us(), started)


def with_short_keys() -> None:
    for step in range(COUNT):
        json.dumps(
            {
                "t": "observation",
                "oid": "bme280-1",
                "otype": "temperature",
                "ns": "shared",
                "s": "boiler-room",
                "r": "mg:perceives",
                "o": 2153 + (step & 63),
                "u": "°C",
                "c": 1.0,
                "ca": 220000000 + step,
            }
        )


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
    import grainlet

    shape = grainlet.Observation(
        "bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2
    )
    shape._use(grainlet.load(name))
    buffer = bytearray(512)

    def run() -> None:
        for step in range(COUNT):
            shape.encode_into(buffer, 2153 + (step & 63), 220000000 + step, 500)

    return run


def allocated(run: object) -> float:
    global COUNT
    count, COUNT = COUNT, 100
    gc.collect()
    gc.disable()
    before = gc.mem_alloc()
    run()
    after = gc.mem_alloc()
    gc.enable()
    COUNT = count
    return (after - before) / 100


runs = {"json": with_json, "short keys": with_short_keys, "short": with_short_json}
best = {name: cost(run) for name, run in runs.items()}  # before our modules clutter their heap
runs["bytecode"] = with_encoder("_encode")
runs["viper"] = with_encoder("_encode_viper")
for _ in range(ROUNDS):  # in turns, so that a busy moment costs them all alike
    for name, run in runs.items():
        best[name] = min(best.get(name, 1 << 29), cost(run))
print(json.dumps({name: [best[name] / COUNT, allocated(run)] for name, run in runs.items()}))
