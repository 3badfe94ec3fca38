"""A BME280 on I2C, every ten seconds, with Adafruit's driver. For CircuitPython and Blinka."""

import time

import board
from adafruit_bme280.basic import Adafruit_BME280_I2C

import grainlet

node = grainlet.Node("grainlet.json")
chip = Adafruit_BME280_I2C(board.I2C())
sensors = {
    quantity: node.sensor("bme280-" + kind, kind, subject="boiler-room", unit=unit, decimals=2)
    for quantity, kind, unit in (
        ("temperature", "temperature", "°C"),
        ("relative_humidity", "humidity", "%"),
        ("pressure", "pressure", "hPa"),
    )
}

while True:
    for quantity, sensor in sensors.items():
        try:
            sensor.record(getattr(chip, quantity))
        except OSError:
            sensor.record(None)  # a loose wire: counted as a fault, and shown by the gateway
    for _ in range(200):
        node.poll()
        time.sleep(0.05)
