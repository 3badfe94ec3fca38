"""Records as fast as the link will take it, with default settings. Prints readings a second."""

import sys
import time

import grainlet

node = grainlet.Node(sys.argv[1])
air = node.sensor("bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2)
count = int(sys.argv[2])
started = time.ticks_ms()
for step in range(count):
    while not air.record_scaled(2153 + (step & 63)):
        node.poll()
    if step % 16 == 0:
        node.poll()
assert node.flush(60000), node.status()
print(count * 1000 // time.ticks_diff(time.ticks_ms(), started))
