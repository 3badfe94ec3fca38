"""The chip's own temperature, every five seconds. It needs no wiring.

A chip that cannot tell it, such as a plain ESP32, sends its free heap.
"""

import gc
import time

import microcontroller

import grainlet

node = grainlet.Node("grainlet.json")
has_temperature = microcontroller.cpu.temperature is not None
if has_temperature:
    sensor = node.sensor("chip", "temperature", unit="°C", decimals=1)
else:
    sensor = node.sensor("heap", "memory", unit="B", decimals=0)
shown = None

while True:
    gc.collect()
    sensor.record(microcontroller.cpu.temperature if has_temperature else gc.mem_free())
    for _ in range(100):
        node.poll()
        time.sleep(0.05)
    error = node.status()["error"]
    if error and error != shown:
        print("grainlet:", error)
    shown = error
