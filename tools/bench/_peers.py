"""Other ways to keep the same readings. Each commits durably, and returns the time taken."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

import programs
from processes import free_port, listens, running, start_mosquitto
from simulator.world import START_MS

from ._stopwatch import Stopwatch
from ._workloads import Kind, Workload

_WAIT_S = 60


class Plain(NamedTuple):
    board: str
    kind: Kind
    time_ms: int
    value: float


def plain_readings(workload: Workload, count: int) -> list[Plain]:
    readings, time_ms = [], START_MS
    for pause_ms, rows in workload.rounds(count):
        time_ms += pause_ms
        for board, row in enumerate(rows):
            for kind, value in zip(workload.kinds, row, strict=True):
                readings.append(Plain(f"board-{board}", kind, time_ms, value / 10**kind.decimals))
    return readings


def _batches(readings: Sequence[Plain], size: int) -> Iterator[Sequence[Plain]]:
    return (readings[at : at + size] for at in range(0, len(readings), size))


def _fields(reading: Plain) -> dict[str, Any]:
    return {
        "created_at": reading.time_ms,
        "observer_id": f"{reading.board}/{reading.kind.name}-1",
        "observer_type": reading.kind.name,
        "subject": "office",
        "content": f"{reading.value:.{reading.kind.decimals}f}",
    }


def into_areev(folder: Path, readings: Sequence[Plain], batch: int) -> Stopwatch:
    import areev

    batches = [
        json.dumps([{"grain_type": "observation", "fields": _fields(r)} for r in part])
        for part in _batches(readings, batch)
    ]
    store = areev.Areev(str(folder / "areev.db"), index_text=False, telemetry="off")
    with Stopwatch() as watch:
        for text in batches:
            store.add_batch(text)
    return watch


def durable_sqlite(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path)
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
    return database


def into_script(folder: Path, readings: Sequence[Plain], batch: int) -> Stopwatch:
    """What people write themselves: paho at QoS 0, `json.loads`, and a row with one index."""
    port = free_port()
    rows: list[tuple[Any, ...]] = []
    subscribed: list[object] = []

    def on_message(_client: Any, _user: Any, message: paho.MQTTMessage) -> None:
        fields = json.loads(message.payload)
        rows.append((fields["observer_id"], fields["created_at"], float(fields["content"])))

    client, sender = (paho.Client(CallbackAPIVersion.VERSION2) for _ in range(2))
    client.on_message = on_message
    client.on_subscribe = lambda *answer: subscribed.append(answer)
    watch, receiving = Stopwatch(), Stopwatch()
    with running(start_mosquitto(folder, port)), closing(durable_sqlite(folder / "own.db")) as db:
        db.execute("CREATE TABLE readings (sensor TEXT, time_ms INTEGER, value REAL)")
        db.execute("CREATE INDEX by_sensor ON readings (sensor, time_ms)")
        for each in (client, sender):
            each.connect("127.0.0.1", port)
        client.subscribe("sensors/#")
        while not subscribed:
            client.loop()
        for part in _batches(readings, batch):
            for few in _batches(part, 200):  # more at once, and the broker may drop some
                for reading in few:
                    sender.publish(f"sensors/{reading.board}", json.dumps(_fields(reading)))
                wanted, deadline = len(rows) + len(few), time.monotonic() + _WAIT_S
                with receiving:
                    while len(rows) < wanted:
                        client.loop()
                        if time.monotonic() > deadline:
                            sys.exit("mosquitto dropped messages")
            with watch, db:
                db.executemany("INSERT INTO readings VALUES (?, ?, ?)", rows)
            rows.clear()
    watch.seconds += receiving.processor_s  # waiting for the broker is not the script's cost
    return watch


def _start_influxdb(folder: Path, port: int) -> "subprocess.Popen[bytes]":
    places = {"META_DIR": "meta", "DATA_DIR": "data", "DATA_WAL_DIR": "wal"}
    settings = {name: str(folder / "influxdb" / place) for name, place in places.items()} | {
        "BIND_ADDRESS": f"127.0.0.1:{free_port()}",
        "HTTP_BIND_ADDRESS": f"127.0.0.1:{port}",
        "HTTP_LOG_ENABLED": "false",
        "MONITOR_STORE_ENABLED": "false",
        "REPORTING_DISABLED": "true",
        "REPORTING_ENABLED": "false",  # as Debian's build spells it
    }
    return subprocess.Popen(
        [programs.require("influxd"), "run", "-config", os.devnull],
        env=os.environ | {f"INFLUXDB_{name}": value for name, value in settings.items()},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def into_influxdb(folder: Path, readings: Sequence[Plain], batch: int) -> Stopwatch:
    """InfluxDB 1, which syncs its log before it answers a write."""
    bodies = [
        "\n".join(f"{r.kind.name},board={r.board} value={r.value} {r.time_ms}" for r in part)
        for part in _batches(readings, batch)
    ]
    port = free_port()
    with running(_start_influxdb(folder, port)) as server:
        while not listens(port):
            if server.poll() is not None:
                sys.exit("InfluxDB did not start: this needs version 1")
            time.sleep(0.05)
        with closing(HTTPConnection("127.0.0.1", port, timeout=_WAIT_S)) as connection:

            def post(path: str, body: str = "") -> None:
                connection.request("POST", path, body.encode())
                response = connection.getresponse()
                if (answer := response.read()) and response.status >= 300:
                    sys.exit(f"InfluxDB refused a write: {answer!r}")

            post("/query?q=CREATE+DATABASE+bench")
            post("/write?db=bench&precision=ms", f"warm value=0 {START_MS}")
            with Stopwatch() as watch:
                for body in bodies:
                    post("/write?db=bench&precision=ms", body)
            return watch
