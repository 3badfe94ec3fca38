"""The host's load average, every five seconds. It needs no wiring."""

import os
import time

import grainlet

node = grainlet.Node("grainlet.json")
sensor = node.sensor("load", "load", decimals=2)
shown = None

while True:
    sensor.record(os.getloadavg()[0])
    for _ in range(100):
        node.poll()
        time.sleep(0.05)
    error = node.status()["error"]
    if error and error != shown:
        print("grainlet:", error)
    shown = error
