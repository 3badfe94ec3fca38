"""The chip's own temperature, every five seconds. It needs no wiring."""

import time

import machine

import grainlet

node = grainlet.Node("grainlet.json")
sensor = node.sensor("chip", "temperature", unit="°C", decimals=1)
adc = machine.ADC(machine.ADC.CORE_TEMP)
shown = None

while True:
    sensor.record(27 - (adc.read_u16() * 3.3 / 65535 - 0.706) / 0.001721)
    for _ in range(100):
        node.poll()
        time.sleep(0.05)
    error = node.status()["error"]
    if error and error != shown:
        print("grainlet:", error)
    shown = error
