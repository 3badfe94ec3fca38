"""Polls every millisecond, until it has obeyed so many commands: `obeying.py CONFIG COUNT`.

Then it prints the median time to a reading's ack, in microseconds.
"""

import sys
import time

import grainlet

node = grainlet.Node(sys.argv[1])
calls: list[int] = []
node.command("pump", seconds=(1, 600))(lambda seconds: calls.append(seconds))
while len(calls) < int(sys.argv[2]):
    time.sleep_ms(1)
    node.poll()
counter = node.sensor("n", "counter")
trips_us = []
for value in range(51):
    began = time.ticks_us()
    counter.record_scaled(value)
    assert node.flush()
    trips_us.append(time.ticks_diff(time.ticks_us(), began))
print(sorted(trips_us)[25])
