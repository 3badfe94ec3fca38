"""`query` and `get`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from ..exchange import as_csv
from ..exchange.rows import Row, row_of
from ..oms.errors import GrainwireError, brief
from ..oms.grain import address, decode_trusted, parse_address
from ..store.folder import DataFolder
from ..store.times import format_time
from .options import existing_folder, filter_of
from .output import print_table, to_json

_TABLE_ROWS = 50


def query(options: Namespace) -> None:
    wanted = filter_of(options)
    with existing_folder(options) as folder, closing(folder.finding.query(wanted)) as found:
        note_unknown_device(folder, options.device)
        grains = islice((one.grain for one in found), options.limit)
        if options.format == "jsonl":
            for grain in grains:
                print(json_line(grain))
        elif options.format == "csv":
            as_csv.write_rows(sys.stdout, map(row_of, grains))
        else:
            _print_table(islice(grains, None if options.limit else _TABLE_ROWS))
            if next(grains, None):
                print(
                    f"(the first {_TABLE_ROWS}; use --since or --limit for more)", file=sys.stderr
                )


def get(options: Namespace) -> None:
    digest = parse_address(options.address)
    with existing_folder(options) as folder:
        grain = folder.finding.grain(digest.hex())
    if grain is None:
        raise GrainwireError(f"no grain has the address {options.address}")
    if options.raw:
        sys.stdout.buffer.write(grain)
    else:
        print(to_json(decode_trusted(grain), indent=2))


def note_unknown_device(folder: DataFolder, name: str | None) -> None:
    if name is None or (folder.is_hub and "@" in name and folder.series.sensors(name)):
        return
    if name not in {device.name for device in folder.devices.all()}:
        print(f"no device is named {brief(name)}", file=sys.stderr)


def json_line(grain: bytes) -> str:
    return to_json({"content_address": address(grain), "grain": decode_trusted(grain)})


def shown_value(row: Row) -> str:
    channels = " ".join(f"{name}={text}" for name, text in row.context.items())
    return f"{row.value or channels} {row.unit}".strip()


def _print_table(grains: Iterator[bytes]) -> None:
    lines = []
    for row in map(row_of, grains):
        names = (format_time(row.time), row.device, row.observer_id or row.type)
        lines.append((*names, shown_value(row), row.clock, row.content_address))
    if lines:
        print_table(("time", "device", "sensor", "value", "clock", "address"), lines)
    else:
        print("no readings", file=sys.stderr)
