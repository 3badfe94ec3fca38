"""A Pico's part in the power cuts of its spool.

Until the cut it keeps, in the register that the emulator notes, how many readings are spooled.
"""

import machine

import grainlet

MARK = 0x4005800C


def counter(link: str) -> "tuple[grainlet.Node, grainlet.Sensor]":
    node = grainlet.Node(link=link)
    return node, node.sensor("n", "count")


def record_offline() -> None:
    node, sensor = counter("uart:0")
    value = 0
    for size in (1, 1, 2, 300, 1, 900, 700, 1, 1000, 1000, 3):  # runs, sequels, and an overflow
        for _ in range(size):
            value += sensor.record_scaled(value)
        node.close()
        machine.mem32[MARK] = value
    print("spooled" if not node.status()["spool_errors"] else node.status())


def go_on() -> None:
    node, sensor = counter("uart:0")
    sensor.record_scaled(-1)
    node.close()
    print("spooled" if not node.status()["spool_errors"] else node.status())


def deliver() -> None:
    node, sensor = counter("usb")
    sensor.record_scaled(-2)
    while True:
        node.flush()
