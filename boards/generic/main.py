"""The free heap, every five seconds: something that every MicroPython can measure."""

import gc
import time

import grainlet

node = grainlet.Node("grainlet.json")
sensor = node.sensor("heap", "memory", unit="B", decimals=0)
shown = None

while True:
    gc.collect()
    sensor.record(gc.mem_free())
    for _ in range(100):
        node.poll()
        time.sleep(0.05)
    error = node.status()["error"]
    if error and error != shown:
        print("grainlet:", error)
    shown = error
