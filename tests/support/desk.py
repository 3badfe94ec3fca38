"""The gateway's ingest on a real store, fed with frames from the reference builder."""

import struct
from hashlib import sha256

from grainwire.ingest.clock import Clock, Moment
from grainwire.ingest.committer import Committer
from grainwire.ingest.reception import Reception
from grainwire.ingest.roster import Roster
from grainwire.oms.grain import decode
from grainwire.store.devices import Device
from grainwire.store.filter import Filter
from grainwire.store.keys import DeviceKey
from grainwire.store.sqlite.folder import DataFolder

from . import reference

KEY = bytes(range(32))
DEVICE = bytes.fromhex("d0d1d2d3d4d5d6d7")
BOOT = bytes.fromhex("b0b1b2b3b4b5b6b7")
OFFSET = 1_768_471_199_000
SYNC = reference.sync(0, OFFSET)
COUNTER = reference.definition("n", "counter")


class Desk:
    def __init__(self, path, enrolled=False):
        self.folder = DataFolder(path, busy_s=0.05)
        self.uptime = 1000
        self.acks = []
        if not enrolled:
            self.enrol("boiler", DEVICE)
        self.restart()

    def restart(self):
        roster = Roster(self.folder.devices, self.folder.keys)
        self.reception = Reception(roster, Clock(self._moment(), None), self._moment)
        self.committer = Committer(self.folder, self.reception, b"hostboot")

    def _moment(self):
        return Moment(OFFSET + self.uptime, 1_000_000 + self.uptime, True)

    def enrol(self, name, device, key=KEY, link="usb"):
        self.folder.devices.add(Device(device, name, link, enrolled_ms=OFFSET - 60_000))
        self.folder.keys.save(device, [DeviceKey(1, key)])

    def receive(self, frame):
        self.reception.receive(frame, self.acks.append)

    def frame(self, body=b"", *, key=KEY, device=DEVICE, boot=BOOT, latest=SYNC, **options):
        return reference.frame(key, device, boot, self.uptime, body, latest=latest, **options)

    def send(self, first, readings, *, own_sync=SYNC, oldest=None, commit=True, **options):
        """A run, after its shapes. A reading is (definition, uptime, values)."""
        self.uptime += 1
        for data in {reading[0] for reading in readings} - {None}:
            self.receive(self.frame(reference.shape_id(data) + data, kind=2, **options))
        run = reference.run(options.get("boot", BOOT), first, readings, own_sync, oldest)
        self.receive(self.frame(run, **options))
        if commit:
            self.committer.commit()

    def count(self, first, end, **options):
        self.send(first, [(COUNTER, n, [n]) for n in range(first, end)], **options)

    def restart_for_each(self, first, end, **options):
        """Each of these values is the one reading of a boot."""
        for n in range(first, end):
            self.send(0, [(COUNTER, n, [n])], boot=sha256(b"%d" % n).digest()[:8], **options)

    def last_ack(self):
        """Whether it asks for a resend, and the number below which all is stored."""
        return bool(self.acks[-1][2]), struct.unpack_from(">Q", self.acks[-1], 52)[0]

    def stored(self, **wanted):
        grains = self.folder.readings.query(Filter(**wanted))
        return [decode(grain, profile="standard") for grain in grains]

    def values(self, **wanted):
        return [int(grain["object"]) for grain in self.stored(**wanted)]

    def quarantined(self):
        return [held for _, held in self.folder.quarantine.entries()]

    def rejections(self):
        self.committer.commit()
        return self.folder.quarantine.rejections()
