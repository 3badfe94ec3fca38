"""`query`, `get`, `tail` and `status`."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

from ...exchange import as_csv, exporting
from ...exchange.rows import Row
from ...oms.errors import GrainwireError, NotFoundError, printable
from ...oms.grain import decode_trusted, parse_address, read_trusted
from ...service.advice import for_device, for_fleet, for_store
from ...service.status import status
from ...store.filter import Filter
from ...store.queries import typed_address
from ...store.stats import sensors_wanted
from ...store.storage import Storage
from ...times import format_time
from ..options import (
    AS_JSON,
    FILTERS,
    FORMAT,
    RAW,
    SOURCE,
    existing_storage,
    filter_of,
    has_store,
    required_storage,
)
from ..output import print_table, to_json
from ..parser import command, count, option, switch

_TABLE_ROWS = 50
_POLL_S = 0.1


@command(
    "query",
    "--device boiler --since 10m --format csv",
    *FILTERS,
    option("--limit N", "only the oldest N (default: 50 in a table, else all)", type=count),
    FORMAT,
    RAW,
)
def query(options: Namespace) -> None:
    with existing_storage(options) as storage:
        wanted = filter_of(options, storage.settings.zone())
        note_unknown_names(storage, wanted)
        with closing(storage.queries.query(wanted)) as found:
            grains = (one.grain for one in found)
            if options.format == "jsonl":
                for grain in islice(grains, options.limit):
                    print(json_line(grain, storage))
                return
            rows = islice(exporting.rows(grains, storage.lens(), raw=options.raw), options.limit)
            if options.format == "csv":
                _print_csv(rows)
                return
            _print_table(islice(rows, None if options.limit else _TABLE_ROWS))
            if next(rows, None):
                print(
                    f"(the first {_TABLE_ROWS}; use --since or --limit for more)", file=sys.stderr
                )


@command(
    "get",
    "ADDRESS --raw > one.grain",
    option("address ADDRESS", "a grain's address, or its first 8 digits or more"),
    switch("--raw", "print its bytes, not JSON"),
)
def get(options: Namespace) -> None:
    start = typed_address(options.address) or parse_address(options.address).hex()
    with existing_storage(options) as storage:
        whole = storage.queries.whole_address(start)
        grain = storage.queries.grain(whole) if whole else None
    if grain is None:
        raise GrainwireError(f"no grain has the address {options.address}")
    if options.raw:
        if sys.stdout.isatty():
            raise GrainwireError("--raw prints bytes: send them to a file or a pipe")
        sys.stdout.buffer.write(grain)
    else:
        print(to_json(decode_trusted(grain), indent=2))


def note_unknown_names(storage: Storage, wanted: Filter) -> None:
    """Other grains than readings may bear them, so the query goes on."""
    try:
        if wanted.device or wanted.observer_id:
            sensors_wanted(storage, Filter(wanted.device, wanted.observer_id))
    except NotFoundError as error:
        if not storage.queries.count(Filter(wanted.device, wanted.observer_id)):
            print(printable(error), file=sys.stderr)


def json_line(data: bytes, storage: Storage | None = None) -> str:
    """With a `storage`, it says how the grain is corrected."""
    grain = read_trusted(data)
    remark = storage.lens().remark(grain) if storage else {}
    return to_json({"content_address": grain.address, "grain": grain.fields} | remark)


def _rows(storage: Storage, grains: Iterable[bytes], raw: bool) -> Iterator[Row]:
    """Each through the lens of its moment, since `tail` runs on."""
    return (row for grain in grains for row in exporting.rows([grain], storage.lens(), raw=raw))


def shown_value(row: Row) -> str:
    channels = " ".join(f"{name}={text}" for name, text in row.context.items())
    return f"{row.value or channels} {row.unit}".strip()


def _print_csv(rows: Iterator[Row]) -> None:
    """A file or a pipe gets each text as it is. A terminal must not obey one."""
    as_csv.write_rows(sys.stdout, rows, printable if sys.stdout.isatty() else str)


def _print_table(rows: Iterator[Row]) -> None:
    """Places and tags are shown where there are any."""
    table = [
        {"time": format_time(row.time), "device": row.device, "sensor": row.observer_id or row.type}
        | {"value": shown_value(row), "clock": row.clock, "address": row.content_address}
        | {"place": row.place, "tags": ",".join(row.tags) if row.observer_id else ""}
        for row in rows
    ]
    if not table:
        print("no readings", file=sys.stderr)
        return
    names = [n for n in table[0] if n not in ("place", "tags") or any(row[n] for row in table)]
    print_table(names, [[row[name] for name in names] for row in table])


@command(
    "tail",
    "--device boiler",
    *SOURCE,
    option("--type", "only this sensor type"),
    option("--namespace", "only this namespace"),
    option(
        "--lines -n N", "how many stored readings come first (default: 10)", type=count, default=10
    ),
    option("--limit N", "end after N new readings", type=count),
    FORMAT,
    RAW,
)
def tail(options: Namespace) -> None:
    wanted = filter_of(Namespace(**vars(options), since=None, until=None), None)
    if wanted.type not in (None, "observation"):
        raise GrainwireError(f"tail follows readings: `grainwire query` shows each {wanted.type}")
    if not has_store(options):
        print("note: there is no store yet; waiting for a gateway to make it", file=sys.stderr)
        while not has_store(options):
            time.sleep(_POLL_S)
    with required_storage(options) as storage:
        note_unknown_names(storage, wanted)
        grains = _grains(storage, replace(wanted, type="observation"), options.lines, options.limit)
        if options.format == "csv":
            _print_csv(_rows(storage, grains, options.raw))
        elif options.format == "jsonl":
            for grain in grains:
                print(json_line(grain, storage))
        else:
            for row in _rows(storage, grains, options.raw):
                print(_line(row))


def _grains(storage: Storage, wanted: Filter, last: int, limit: int | None) -> Iterator[bytes]:
    with storage.database.snapshot(), closing(storage.queries.query(wanted, newest=True)) as found:
        feed = storage.raw_feed()
        stored = [one.grain for one in islice(found, last)]
    yield from reversed(stored)

    def new() -> Iterator[bytes]:
        while True:
            sys.stdout.flush()
            readings = sorted(feed.poll(), key=lambda reading: reading.time_ms)
            yield from (r.grain for r in readings if wanted.matches(decode_trusted(r.grain)))
            time.sleep(0 if readings else _POLL_S)

    yield from islice(new(), limit)


def _line(row: Row) -> str:
    device, sensor, value = map(printable, (row.device or "-", row.observer_id, shown_value(row)))
    return f"{format_time(row.time)}  {device:<12}  {sensor:<16}  {value}"


@command("status", "--json", AS_JSON)
def show_status(options: Namespace) -> None:
    with existing_storage(options) as storage:
        found = status(storage)
    if options.json:
        print(to_json(found, indent=2))
        return
    gateway = found["gateway"]
    if not gateway["is_hub"]:
        absent = "does not answer" if gateway["is_hung"] else "not running"
        print("gateway:", "; ".join(gateway["links"]) if gateway["running"] else absent)
    if gateway.get("trouble"):
        print(f"trouble: {gateway['trouble']}; boards keep their readings meanwhile")
    if gateway.get("clock_doubt"):
        print(f"clock: {gateway['clock_doubt']}; new readings may wait for their time")
    counts = ("stored", "quarantined", "lost")
    print("readings:", ", ".join(f"{found[name]} {name}" for name in counts))
    if found["waiting"]:
        print(f"  {found['waiting']} of the stored wait for their time, and are not in queries yet")
    for reason, times in found["rejected"].items():
        print(f"dropped: {times} x {reason}")
    if "hub" in found:
        print(f"hub: {found['hub']['unsent_entries']} entries of the audit chain are not yet sent")
    if last := found.get("store", {}).get("last_backup"):
        print(f"last backup: {format_time(last['time_ms'])[:19]}Z, {printable(last['path'])}")
    for advice in (*for_store(found), *for_fleet(found)):
        print(printable(f"{advice.text} {advice.action}".strip()))
    if not found["devices"]:
        print("no devices yet: plug in a board and run `grainwire flash NAME`")
        return
    print()
    headings = ("device", "state", "last seen", *counts, "restarts", "backlog", "faults", "clock")
    print_table(headings, [_row(device, counts) for device in found["devices"]])
    for device in found["devices"]:
        for gap in device["gaps"]:
            where = f"from number {gap['first_seq']} of boot {gap['boot']}"
            print(f"gap: {device['name']} lost {gap['size']} readings, {where}")
        for advice in for_device(device, gateway["running"]):
            if advice.level != "note":
                print(printable(f"{device['name']}: {advice.text} {advice.action}"))


def _state(device: dict[str, Any]) -> str:
    if device["revoked"]:
        return "revoked"
    if "gateway" in device:
        return f"on {device['gateway']}"
    if device["online"] is None:
        return {"file": "imported", "plain": "plain"}.get(device["link"], "no heartbeat")
    return "online" if device["online"] else "awaited" if device["awaited"] else "offline"


def _row(device: dict[str, Any], counts: tuple[str, ...]) -> tuple[object, ...]:
    return (
        device["name"],
        _state(device),
        format_time(device["seen_ms"])[:19] + "Z" if device["seen_ms"] else "never",
        *(device[name] for name in counts),
        device["restarts"],
        device["health"].get("backlog"),
        device["health"].get("faults"),
        _clock(device),
    )


def _clock(device: dict[str, Any]) -> str | None:
    label, bound_ms = device["clock"], device.get("clock_bound_ms")
    return label if bound_ms is None else f"{label or ''} ±{bound_ms:,.1f} ms".lstrip()
