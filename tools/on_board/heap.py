"""Prints the most heap that a node at work holds between polls, apart from its ring."""

import gc
import sys
import time


def held() -> int:
    gc.collect()
    return gc.mem_alloc()


if sys.argv[2] == "serial":
    import cryptolib  # noqa: F401  # a stand-in here; built in on a board

if sys.argv[3:]:  # code that runs in place, as frozen modules do
    import vfs

    with open(sys.argv[3], "rb") as file:
        image = file.read()
    vfs.mount(vfs.VfsRom(image), "/rom")
    sys.path.insert(0, "/rom")

before = held()

import grainlet  # noqa: E402

node = grainlet.Node(sys.argv[1])
air = node.sensor("bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2)
most = 0
for step in range(1500):
    air.record_scaled(step)
    if step == 600:
        node.close()  # through the spool, and a second connection
    node.poll()
    if step % 20 == 0:
        most = max(most, held())
    time.sleep_ms(1)
assert node.flush(60000), node.status()
print(max(most, held()) - before - 4 * len(node._ring.slots))
