"""Gateways whose boards and robots have something to show on the hub."""

import hashlib
from dataclasses import replace

from grainwire import encode

from . import reference
from .desk import OFFSET

ZERO = OFFSET / 1000  # a board's uptime 0
AIR = reference.definition("air", "temperature", subject="cellar", unit="°C", decimals=2)
IMU = reference.definition("imu", "imu", channels=("ax", "ay"), decimals=1)
ODOMETRY = reference.definition("odom", "pose", channels=("x", "y", "yaw"))
DOOR = reference.definition("door", "contact")


class Board:
    """One that no other gateway has, whatever its name."""

    def __init__(self, station, name, **placing):
        self._desk, self._sent = station.desk, 0
        self.id = hashlib.sha256(f"{station.name} {name}".encode()).digest()[:8]
        self._desk.enrol(name, self.id)
        self.place(**placing)

    def place(self, **placing):
        devices = self._desk.folder.devices
        (device,) = (one for one in devices.all() if one.id == self.id)
        devices.update(replace(device, **placing), from_ms=1)
        self._desk.restart()

    def record(self, readings):
        """Each is a definition, seconds of uptime, and values."""
        desk = self._desk
        for start in range(0, len(readings), 100):
            run = [(shape, round(s * 1000), list(v)) for shape, s, *v in readings[start:][:100]]
            desk.uptime = max(desk.uptime, run[-1][1] + 100)
            desk.send(self._sent, run, device=self.id)
            self._sent += len(run)


def host_reading(value, seconds, observer="wrist", **more):
    fields = {"type": "observation", "observer_id": observer, "observer_type": "torque"}
    fields |= {"object": str(value), "created_at": OFFSET + 1000 * seconds}
    return encode(fields | {"context": {"unit": "Nm"}} | more)


def reader_url(fleet):
    role = f"reader_{fleet.hub.database.setting('id')}"
    fleet.hub.members.add_reader(role)
    fleet.hub.members.set_password(role, "reader-secret")
    return fleet.url_as(role, "reader-secret")
