"""Records the host's time in microseconds: `latency.py CONFIG COUNT PAUSE_MS FLUSH`."""

import sys
import time

import grainlet

POLL_MS = 10

node = grainlet.Node(sys.argv[1])
count, pause_ms, flush = map(int, sys.argv[2:])
clock = node.sensor("clock", "timer")
clock.record("warm")  # connecting, and asking for the time and the shape, happen only once
assert node.flush(60000), node.status()
for _ in range(count):
    for _ in range(pause_ms // POLL_MS):
        time.sleep_ms(POLL_MS)
        node.poll()
    clock.record_scaled(time.time_ns() // 1000)
    node.poll()
    if flush:
        node.flush()
while node.pending:
    time.sleep_ms(POLL_MS)
    node.poll()
