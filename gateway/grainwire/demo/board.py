"""The demo's boards. This file runs under MicroPython, or CPython where there is none.

A board records for its number of seconds, or until its input closes.
"""

import math
import select
import sys
import time

import grainlet

node = grainlet.Node(sys.argv[1])
name = sys.argv[2]
if name == "boiler":
    sensor = node.sensor("bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2)
elif name == "arm":
    axes = ("ax", "ay", "az")
    sensor = node.sensor(
        "imu-1", "imu", channels=axes, unit="m/s²", decimals=3, frame_id="base_link"
    )
else:
    sensor = node.sensor("reed-1", "contact", subject="back-door")
    # Two mistakes, for the page to explain: a sensor that fails, and a reserved namespace.
    node.sensor("lux-1", "light", unit="lx").record(None)
    node.sensor("bell-1", "button", namespace="agent:door").record("pressed")

ending = select.poll()
ending.register(sys.stdin, select.POLLIN)
taken = 0
for step in range(max(1, int(float(sys.argv[3]) * 20))):
    if name == "door":
        taken += step % 150 == 0 and sensor.record("open" if step % 300 else "closed")
    elif step % 10 == 0:
        swing = math.sin(step / 25)
        warmth = 21.5 + 0.6 * math.sin(step / 170) + 0.08 * swing
        taken += sensor.record(warmth if name == "boiler" else (swing * 2, swing * -0.7, 9.81))
    node.poll()
    if ending.poll(0):
        break
    time.sleep(0.05)

delivered = node.flush(15000)
print(taken, node.status()["sha256"], node.status()["error"])
sys.exit(0 if delivered else 1)
