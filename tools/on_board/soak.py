"""Many boards in one process. Each records the numbers from 0, at a steady rate."""

import sys
import time

import grainlet

count, per_second, then_idle = map(int, sys.argv[1:4])
nodes = [grainlet.Node(path) for path in sys.argv[4:]]
sensors = [node.sensor("n", "counter") for node in nodes]
recorded = [0] * len(nodes)
started = time.ticks_ms()
while then_idle or min(recorded) < count or any(node.pending for node in nodes):
    due = min(count, time.ticks_diff(time.ticks_ms(), started) * per_second // 1000)
    for index, node in enumerate(nodes):
        while recorded[index] < due and sensors[index].record_scaled(recorded[index]):
            recorded[index] += 1
        node.poll()
    time.sleep_ms(200)
