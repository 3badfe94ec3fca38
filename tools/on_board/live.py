"""Records a clock at 200 Hz on a live sensor, until it is stopped: `live.py [CONFIG]`.

On the Unix port that is the host's clock. A chip has only its own, which the gateway aligns, and
records from a timer, since a frame takes it longer than a period.
"""

import sys
import time

import grainlet

PERIOD_US = 5000

node = grainlet.Node(*sys.argv[1:])
clock = node.sensor("clock", "timer", live=True)
if sys.platform != "linux":
    import machine

    timer = machine.Timer(period=PERIOD_US // 1000, callback=lambda _: clock.record_scaled(0))
    while True:
        node.poll()
        time.sleep_us(200)
while True:
    clock.record_scaled(time.time_ns() // 1000 % 10**9)
    node.poll()
    time.sleep_us(PERIOD_US - time.ticks_us() % PERIOD_US)
