"""An LSM6DSOX, 50 times a second. Each capture's two readings share a sync group."""

import asyncio
import os

import board_pins
import machine
from lsm6dsox import LSM6DSOX

import grainlet

node = grainlet.Node("grainlet.json")
sda, scl = machine.Pin(board_pins.SDA), machine.Pin(board_pins.SCL)
chip = LSM6DSOX(machine.I2C(board_pins.I2C_BUS, sda=sda, scl=scl))

capture = grainlet.SyncGroup("imu-" + os.urandom(4).hex())  # its own names after every reset
shared = {"channels": ("x", "y", "z"), "frame_id": "base_link", "sync_group": capture}
acceleration = node.sensor("imu-accel", "imu", unit="g", decimals=3, **shared)
rotation = node.sensor("imu-gyro", "imu", unit="°/s", decimals=2, **shared)


async def main() -> None:
    delivering = asyncio.create_task(node.run())
    while not delivering.done():
        acceleration.record(chip.accel())
        rotation.record(chip.gyro())
        capture.next()
        await asyncio.sleep(0.02)


asyncio.run(main())
