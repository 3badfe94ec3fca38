"""What a reading costs a board, up to its ack: `cost.py CLIENT PLACE VALUES COUNT PER_SECOND`.

CLIENT is grainlet, with its configuration as PLACE; or umqtt or umqtt-short, with a broker's port.
Prints the processor's microseconds, the microseconds spent in calls, and the bytes allocated.
"""

import gc
import json
import socket
import sys
import time

try:
    import ffi

    processor_us = ffi.open("libc.so.6").func("l", "clock", "")
except (ImportError, OSError):
    processor_us = int

ROUND = 1000  # the heap is collected between rounds, outside the timing
POLL_EVERY = 16  # when there is no pause between readings


def with_grainlet(config: str) -> tuple:
    import grainlet

    node = grainlet.Node(config)
    air = node.sensor("bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2)

    def send(start: int, end: int) -> None:
        for step in range(start, end):
            while not air.record_scaled(values[step % len(values)]):
                time.sleep_ms(5)
                node.poll()
            if per_second or step % POLL_EVERY == 0:
                node.poll()

    def finish() -> None:
        assert node.flush(60000), node.status()

    return send, finish


def with_umqtt(port: str, short: bool) -> tuple:
    from umqtt.simple import MQTTClient

    link = MQTTClient("peer", "127.0.0.1", int(port))
    link.connect()
    link.sock.setsockopt(6, getattr(socket, "TCP_NODELAY", 1), 1)

    def send(start: int, end: int) -> None:
        for step in range(start, end):
            value, now = values[step % len(values)], 220000000 + step
            if short:
                reading = {"id": "bme280-1", "value": value, "time": now}
            else:
                reading = {
                    "type": "observation",
                    "observer_id": "bme280-1",
                    "observer_type": "temperature",
                    "namespace": "shared",
                    "subject": "boiler-room",
                    "relation": "mg:perceives",
                    "object": value,
                    "unit": "°C",
                    "confidence": 1.0,
                    "created_at": now,
                }
            link.publish(b"sensors/board/up", json.dumps(reading).encode(), qos=1)
        link.pid %= 60000  # it fails beyond 65535

    return send, lambda: None


def timed(work: object, start: int, end: int) -> None:
    processor, wall = processor_us(), time.ticks_us()
    work(start, end)
    totals[1] += time.ticks_diff(time.ticks_us(), wall)
    totals[0] += processor_us() - processor


client, place = sys.argv[1:3]
with open(sys.argv[3]) as file:
    values = json.load(file)
count, per_second = int(sys.argv[4]), int(sys.argv[5])
send, finish = (
    with_grainlet(place) if client == "grainlet" else with_umqtt(place, client != "umqtt")
)
for step in range(3):  # connecting, and asking for the time and the shape, happen only once
    send(step, step + 1)
    finish()

totals = [0, 0, 0]
gc.disable()
for first in range(0, count, ROUND):
    last = min(count, first + ROUND)
    gc.collect()
    before = gc.mem_alloc()
    if per_second:
        for step in range(first, last):
            time.sleep_ms(1000 // per_second)
            timed(send, step, step + 1)
    else:
        timed(send, first, last)
    if last == count:
        timed(lambda _start, _end: finish(), 0, 0)
    totals[2] += gc.mem_alloc() - before
print(json.dumps([total / count for total in totals]))
