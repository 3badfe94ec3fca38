"""A virtual clock, a link with the gateway's end in reach, and a flash that counts its erases."""

import json
import os
import struct
import sys
from array import array
from binascii import hexlify, unhexlify

from grainlet._runtime import load, own, system, viper

ON_BOARD = sys.implementation.name != "cpython"
ON_CHIP = sys.platform == "rp2"
VECTORS = ""
KEY = bytes(range(32))
DEVICE = unhexlify("d0d1d2d3d4d5d6d7")
OFFSET = 1768471199000
NO_SYNC = bytes(17)
SPARE_FLASH_AT = 1 << 20  # far beyond the suite's own files


class Ticks:
    now = 0
    mask = (1 << 30) - 1


def ticks_ms():
    return Ticks.now


def advance(duration_ms):
    Ticks.now = (Ticks.now + duration_ms) & Ticks.mask


# Before the modules that keep their own reference to these are imported.
system.ticks_ms = ticks_ms
system.sleep_ms = advance

import grainlet  # noqa: E402
from grainlet._sha256 import derive  # noqa: E402

if ON_BOARD:
    import micropython

    print_exception = getattr(sys, "print_exception", print)
    try:
        import vfs
    except ImportError:
        vfs = None
else:
    import tempfile
    from traceback import print_exception  # noqa: F401

    vfs = None
    _scratch = tempfile.TemporaryDirectory()


class Entropy:
    """`os`, for the module that draws the boot's id."""

    remove = staticmethod(os.remove)
    listdir = staticmethod(os.listdir)
    stat = staticmethod(os.stat)
    draws = 0
    stuck = False

    @staticmethod
    def urandom(count):
        Entropy.draws += not Entropy.stuck
        return Entropy.draws.to_bytes(count, "big")


class Power:
    """A board that sleeps in no time, and always wakes as planned."""

    reset_cause = staticmethod(lambda: 0)
    sleep_memory = radio_off = staticmethod(lambda: None)
    clock_ms = staticmethod(ticks_ms)
    awake_ms = staticmethod(lambda planned_ms: 0)
    doze = staticmethod(lambda duration_ms: False)
    deepsleep = staticmethod(advance)


load(own("power"))  # so that neither is only borrowed
load("_boot").os = Entropy
load("_boot").power = Power
# So that every board's first start writes nothing to its flash.
system.WEAK_ENTROPY = False


def without_heap(function):
    """Call it with the heap locked: any allocation raises MemoryError."""
    if not ON_BOARD:
        return function()
    micropython.heap_lock()
    try:
        return function()
    finally:
        micropython.heap_unlock()


def finish(steps):
    """What a generator returns."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.args[0] if end.args else None


def each_version(name, user=None, attribute="", function=None):
    """A module in bytecode and, where it runs, in viper. Each in turn becomes `user.attribute`."""
    before = getattr(user, attribute, None)
    try:
        for module in (load(name), viper(name + "_viper")):
            if module:
                if user:
                    setattr(user, attribute, getattr(module, function) if function else module)
                yield module
    finally:
        if user:
            setattr(user, attribute, before)


def vectors(name):
    with open(VECTORS + "/" + name + ".json", "rb") as file:
        return json.loads(file.read())


def raises(kind, function, words=""):
    try:
        function()
    except kind as error:
        assert words in str(error), str(error)
        return
    raise AssertionError("nothing was raised")


class Random:
    """The same numbers on every interpreter."""

    def __init__(self, seed):
        self._state = seed

    def below(self, limit):
        self._state = (self._state * 1103515245 + 12345) % 2147483648
        return (self._state >> 8) % limit

    def bytes(self, count):
        return bytes(self.below(256) for _ in range(count))


class Memory:
    """A block device in RAM."""

    def __init__(self, blocks):
        self.data = memoryview(bytearray(4096 * blocks))

    def readblocks(self, block, buffer, offset=0):
        start = block * 4096 + offset
        buffer[:] = self.data[start : start + len(buffer)]

    def writeblocks(self, block, buffer, offset=0):
        start = block * 4096 + offset
        self.data[start : start + len(buffer)] = buffer

    def ioctl(self, request, _argument):
        return len(self.data) // 4096 if request == 4 else 4096 if request == 5 else 0


class Flash:
    """A block device that counts its erases. On a Pico it is a part of the real flash."""

    def __init__(self, blocks):
        if ON_CHIP:
            import rp2

            self._device = rp2.Flash(start=SPARE_FLASH_AT, len=4096 * blocks)
        else:
            self._device = Memory(blocks)
        self.readblocks = self._device.readblocks
        self.writeblocks = self._device.writeblocks
        self.erases = 0

    def ioctl(self, request, argument):
        self.erases += request == 6
        return self._device.ioctl(request, argument)


def new_folder(blocks=40):
    """An empty folder, and its flash: real littlefs where the interpreter has it."""
    if not vfs:
        folder = (os.getenv("SUITE_SCRATCH") if ON_BOARD else _scratch.name) + "/"
        folder += hexlify(os.urandom(6)).decode()
        os.mkdir(folder)
        return folder, None
    try:
        vfs.umount("/flash")
    except OSError:
        pass
    flash = Flash(blocks)
    vfs.VfsLfs2.mkfs(flash, progsize=256)  # as on a Pico
    vfs.mount(vfs.VfsLfs2(flash, progsize=256, mtime=False), "/flash")
    return "/flash", flash


class Wire:
    """Stands in for a link. `sent` holds the frames, and `acks` is what the board will read."""

    connect_ms = 6000
    max_pause_ms = 10000
    worked = 0

    def __init__(self, _config=None, _nonce=None):
        self.sent = []
        self.acks = []
        self.error = None
        self.opens = self.closes = 0

    def open(self):
        self.opens += 1
        if self.error:
            raise self.error

    def close(self):
        self.closes += 1

    def ready(self):
        return True

    def lost(self):
        pass

    def trouble(self):
        return None

    def send(self, frame, length):
        self.sent.append(bytes(frame[:length]))

    def receive(self):
        if self.error:
            raise self.error
        return self.acks.pop(0) if self.acks else None


class _Links:
    Link = Wire


class Frame:
    def __init__(self, data):
        self.kind, self.flags, self.boot, self.uptime = struct.unpack_from(">BB", data, 1) + (
            struct.unpack_from(">8sQ", data, 11)
        )
        self.urgent = self.flags & 1
        self.run = self.kind == 1 and len(data) > 106
        if self.run:
            self.oldest, self.run_boot, self.first, self.count, uptime, self.sync = (
                struct.unpack_from(">Q8sQHQ17s", data, 74)
            )
            self._data = data
            self._uptime = uptime

    def decode(self):
        """Each uptime and value, for sensors that record one integer."""
        at, uptime = 126, self._uptime
        for _ in range(self.count):
            step, at = _integer(self._data, at + 1)
            value, at = _integer(self._data, at)
            uptime += step
            yield uptime, value


def _integer(data, at):
    marker = data[at]
    if not 0xCC <= marker <= 0xD3:
        return marker - 256 * (marker > 127), at + 1
    value = struct.unpack_from(">" + "BHIQbhiq"[marker - 0xCC], data, at + 1)[0]
    return value, at + 1 + (1 << (marker & 3))


def ack(frame, until=0, offset=OFFSET, key=KEY, resend=0, wanted=b""):
    sync = struct.pack(">BQq", 1, 0, offset) if offset else NO_SYNC
    run_boot = frame.run_boot if frame.run else bytes(8)
    data = struct.pack(">BBB8s8sQ", 1, 0x81, resend, DEVICE, frame.boot, frame.uptime)
    data += sync + struct.pack(">8sQ", run_boot, until) + wanted
    return data + derive(derive(key, b"grainlet ack"), data)


class Board:
    """A node on a `Wire`, with just enough of a gateway to take one-integer readings."""

    def __init__(self, folder=None, **settings):
        self.folder, self.flash = (folder, None) if folder else new_folder()
        path = self.folder + "/grainlet.json"
        if not folder:
            write_config(path)
        node_module = load("_node")
        node_module.load = lambda name: _Links if name == "_mqtt" else load(name)
        try:
            self.node = grainlet.Node(path, **settings)
        finally:
            node_module.load = load
        self.wire = self.node._session._link
        self.sensor = self.node.sensor("n", "counter")
        self.stored = []  # (boot, number, uptime, value), of the first few
        self.count = self.checksum = 0
        self._pages = []  # every value, in pieces that fit a small heap
        self.next = {}
        self.lost = 0

    def values(self):
        return [self._pages[at >> 7][at & 127] for at in range(self.count)]

    def has_taken(self, values):
        count = 0
        for value in values:
            if count == self.count or self._pages[count >> 7][count & 127] != value:
                return False
            count += 1
        return count == self.count

    def _store(self, reading):
        if not self.count & 127:
            self._pages.append(array("i", bytes(512)))
        self._pages[-1][self.count & 127] = reading[3]
        self.count += 1
        self.checksum = (self.checksum * 31 + reading[2] * 7 + reading[3]) % 1000003
        if self.count <= 20:
            self.stored.append(reading)

    def answer(self):
        while self.wire.sent:
            frame = Frame(self.wire.sent.pop(0))
            if frame.run:
                known = self.next.get(frame.run_boot, 0)
                self.lost += max(0, frame.oldest - known)
                known = max(known, frame.oldest)
                assert frame.first <= known
                for place, reading in enumerate(frame.decode()):
                    if frame.first + place >= known:
                        self._store((frame.run_boot, frame.first + place) + reading)
                self.next[frame.run_boot] = max(known, frame.first + frame.count)
            self.wire.acks.append(ack(frame, frame.first + frame.count if frame.run else 0))

    def drain(self):
        self.wire.error = None
        for _ in range(3000):
            advance(100)
            self.node.poll()
            self.answer()
            self.node.poll()
            if self.node.connected and not self.node.pending and not self.node._outbox.backlog():
                return
        raise AssertionError("the board never delivered")

    def go_offline(self):
        self.wire.error = OSError("no link")
        self.node.poll()


def write_config(path, **settings):
    config = {"version": 1, "name": "rig", "key_number": 1, "link": "mqtt://127.0.0.1:1"}
    config.update({"device": hexlify(DEVICE).decode(), "key": hexlify(KEY).decode()})
    config["spool_kb"] = 256  # on CircuitPython too
    config.update(settings)
    with open(path, "w") as file:
        file.write(json.dumps(config))
