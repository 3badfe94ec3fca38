"""`tail`."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice

from ..exchange import as_csv
from ..exchange.rows import row_of
from ..oms.errors import GrainwireError
from ..oms.grain import decode_trusted
from ..store.filter import Filter
from ..store.folder import DataFolder
from ..store.times import format_time
from .options import filter_of, has_store, required_folder
from .output import printable
from .read import json_line, note_unknown_device, shown_value

_POLL_S = 0.1


def tail(options: Namespace) -> None:
    wanted = filter_of(Namespace(**vars(options), since=None, until=None))
    if wanted.type not in (None, "observation"):
        raise GrainwireError(f"tail follows readings: `grainwire query` shows each {wanted.type}")
    if not has_store(options):
        print("note: there is no store yet; waiting for a gateway to make it", file=sys.stderr)
        while not has_store(options):
            time.sleep(_POLL_S)
    with required_folder(options) as folder:
        note_unknown_device(folder, options.device)
        grains = _grains(folder, replace(wanted, type="observation"), options.lines, options.limit)
        if options.format == "csv":
            as_csv.write_rows(sys.stdout, map(row_of, grains))
        else:
            for grain in grains:
                print(json_line(grain) if options.format == "jsonl" else _line(grain))


def _grains(folder: DataFolder, wanted: Filter, last: int, limit: int | None) -> Iterator[bytes]:
    with folder.database.snapshot(), closing(folder.finding.query(wanted, newest=True)) as found:
        feed = folder.feed()
        stored = [one.grain for one in islice(found, last)]
    yield from reversed(stored)

    def new() -> Iterator[bytes]:
        while True:
            sys.stdout.flush()
            readings = sorted(feed.poll(), key=lambda reading: reading.time_ms)
            yield from (r.grain for r in readings if wanted.matches(decode_trusted(r.grain)))
            time.sleep(0 if readings else _POLL_S)

    yield from islice(new(), limit)


def _line(grain: bytes) -> str:
    row = row_of(grain)
    device, sensor, value = map(printable, (row.device or "-", row.observer_id, shown_value(row)))
    return f"{format_time(row.time)}  {device:<12}  {sensor:<16}  {value}"
