"""The chip's own temperature, every five seconds. It needs no wiring."""

import time

import esp32

import grainlet

node = grainlet.Node("grainlet.json")
sensor = node.sensor("chip", "temperature", unit="°C", decimals=0)
shown = None

while True:
    sensor.record(esp32.mcu_temperature())
    for _ in range(100):
        node.poll()
        time.sleep(0.05)
    error = node.status()["error"]
    if error and error != shown:
        print("grainlet:", error)
    shown = error
