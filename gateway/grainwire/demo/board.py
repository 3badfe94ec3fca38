"""The demo's boards. This file runs under MicroPython, or CPython where there is none."""

import math
import sys
import time

import grainlet

node = grainlet.Node(sys.argv[1])
if sys.argv[2] == "boiler":
    sensor = node.sensor("bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2)
else:
    sensor = node.sensor(
        "imu-1", "imu", channels=("ax", "ay", "az"), decimals=3, frame_id="base_link"
    )

steps = max(1, int(float(sys.argv[3]) * 20))
taken = 0
for step in range(steps):
    if step % 10 == 0:
        swing = math.sin(step / 25)
        value = 21.5 + swing if sys.argv[2] == "boiler" else (swing / 4, swing / -9, 9.81)
        taken += sensor.record(value)
    node.poll()
    time.sleep(0.05)

delivered = node.flush(15000)
print(taken, node.status()["sha256"], node.status()["error"])
sys.exit(0 if delivered else 1)
