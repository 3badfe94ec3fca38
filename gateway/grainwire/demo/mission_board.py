"""The mission's two boards. This file runs under MicroPython, or CPython where there is none.

Their sensors feel a simulated world, which is a file that the simulated arm writes.
"""

import json
import sys
import time

import grainlet

node = grainlet.Node(sys.argv[1])
group = grainlet.SyncGroup("idle")
is_wrist = sys.argv[2] == "wrist"
if is_wrist:
    sensor = node.sensor(
        "force",
        "force_torque",
        channels=("grip", "contact"),
        unit="N",
        decimals=1,
        frame_id="end_effector",
        namespace="robotics:force_torque",
        live=True,
    )

    @sensor.on_breach
    def cut_the_motor() -> None:
        with open(sys.argv[3] + ".cut", "w"):  # on a real arm, a pin
            pass

else:
    sensor = node.sensor(
        "imu",
        "imu",
        channels=("ax", "ay", "az"),
        decimals=2,
        frame_id="base_link",
        sync_group=group,
    )

captured = None
while True:
    with open(sys.argv[3]) as file:
        world = json.load(file)
    if world["over"]:
        break
    if is_wrist:
        sensor.record((world["grip"], world["contact"]))
    else:
        group.set(world["capture"] if world["capture"] != captured else "idle")
        captured = world["capture"]
        sensor.record((world["ax"], 0.0, 9.81))
    node.poll()
    time.sleep(0.02 if is_wrist else 0.05)

sys.exit(0 if node.flush(15000) else 1)
