"""The demo's boards. This file runs under MicroPython, or CPython where there is none.

A board records for its number of seconds, or until its input closes.
"""

import math
import select
import sys
import time

import grainlet

STEPS_A_SECOND = 20

node = grainlet.Node(sys.argv[1])
name = sys.argv[2]
pumping = 0  # for so many more steps
if name == "boiler":
    sensor = node.sensor("bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2)
    chill = node.setting("pump_cools_by", 2.0, low=0, high=10)

    @node.command("pump", seconds=(1, 600))
    def pump(seconds: int = 5) -> str:
        global pumping
        pumping = seconds * STEPS_A_SECOND
        node.log("pumping for", seconds, "s")
        return "pumping"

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
for step in range(max(1, int(float(sys.argv[3]) * STEPS_A_SECOND))):
    if name == "door":
        taken += step % 150 == 0 and sensor.record("open" if step % 300 else "closed")
    elif step % 10 == 0:
        swing = math.sin(step / 25)
        warmth = 21.5 + 0.6 * math.sin(step / 170) + 0.08 * swing
        warmth -= chill.value if pumping else 0
        taken += sensor.record(warmth if name == "boiler" else (swing * 2, swing * -0.7, 9.81))
    pumping = max(0, pumping - 1)
    node.poll()
    if ending.poll(0):
        break
    time.sleep(1 / STEPS_A_SECOND)

delivered = node.flush(15000)
print(taken, node.status()["sha256"], node.status()["error"])
sys.exit(0 if delivered else 1)
