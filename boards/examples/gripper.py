"""A gripper's force-sensing resistor, sampled 100 times a second from a timer's interrupt."""

import time

import board_pins
import machine

import grainlet

# Rough, for a small sensor over 10 kΩ: calibrate yours with known weights.
CENTINEWTONS_AT_HALF_SCALE = 100
HOLDING = 50

node = grainlet.Node("grainlet.json")
force = node.sensor("grip-force", "force_torque", unit="N", decimals=2, frame_id="end_effector")
grip = node.sensor("grip-state", "contact")
adc = board_pins.analog(board_pins.FORCE)
latest = 0


def sample(_timer: machine.Timer) -> None:
    """Integers only, so nothing here allocates."""
    global latest
    millivolts = min(board_pins.millivolts(adc), 3250)
    latest = CENTINEWTONS_AT_HALF_SCALE * millivolts // (3300 - millivolts)
    force.record_scaled(latest)


timer = machine.Timer(board_pins.TIMER)
timer.init(mode=machine.Timer.PERIODIC, period=10, callback=sample)
state = None
try:
    while True:
        now = "holding" if latest >= HOLDING else "open"
        if now != state and grip.record(now):
            state = now
        node.poll()
        time.sleep(0.01)
finally:
    timer.deinit()
