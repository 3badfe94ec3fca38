"""Records a clock at 200 Hz on a live sensor, until it is stopped: `live.py [CONFIG]`.

On the Unix port that is the host's clock. A chip has only its own, which the gateway aligns.
"""

import sys
import time

import grainlet

PERIOD_US = 5000

node = grainlet.Node(*sys.argv[1:])
clock = node.sensor("clock", "timer", live=True)
is_on_host = sys.platform == "linux"
due = time.ticks_us()
while True:
    clock.record_scaled(time.time_ns() // 1000 % 10**9 if is_on_host else 0)
    node.poll()
    due = time.ticks_add(due, PERIOD_US)
    wait_us = time.ticks_diff(due, time.ticks_us())
    if wait_us > 0:
        time.sleep_us(wait_us)
    elif wait_us < -PERIOD_US:
        due = time.ticks_us()
