"""`query` and `get`."""

import csv
import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from ..oms.errors import GrainwireError, brief
from ..oms.grain import address, decode_trusted, parse_address, read_trusted
from .options import existing_folder, filter_of
from .output import print_table, spreadsheet_safe, to_json
from .times import format_time

_TABLE_ROWS = 50
_VALUES = ("object", "content", "description", "conclusion")
_CSV = (
    *("time", "device", "observer_id", "observer_type", "subject", "value", "unit", "context"),
    *("clock", "boot", "seq", "frame_id", "sync_group", "content_address"),
)


def query(options: Namespace) -> None:
    wanted = filter_of(options)
    with existing_folder(options) as folder, closing(folder.finding.query(wanted)) as found:
        names = {device.name for device in folder.devices.all()}
        if options.device is not None and options.device not in names:
            print(f"no device is named {brief(options.device)}", file=sys.stderr)
        grains = islice((one.grain for one in found), options.limit)
        if options.format == "jsonl":
            for grain in grains:
                print(to_json({"content_address": address(grain), "grain": decode_trusted(grain)}))
        elif options.format == "csv":
            _print_csv(grains)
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


def _row(data: bytes) -> dict[str, Any]:
    grain = read_trusted(data)
    fields = grain.fields
    context = fields["context"] if isinstance(fields.get("context"), dict) else {}
    own = {k: v for k, v in context.items() if k != "unit" and not k.startswith("gw:")}
    return fields | {
        "time": format_time(grain.time_ms),
        "value": next((fields[name] for name in _VALUES if name in fields), ""),
        "unit": context.get("unit", ""),
        "context": own or "",
        "content_address": grain.address,
        **{name: context.get(f"gw:{name}", "") for name in ("device", "clock", "boot", "seq")},
    }


def _print_csv(grains: Iterator[bytes]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(_CSV)
    for row in map(_row, grains):
        cells = (row.get(name, "") for name in _CSV)
        texts = (c if isinstance(c, str) else json.dumps(c, default=bytes.hex) for c in cells)
        writer.writerow(map(spreadsheet_safe, texts))


def _print_table(grains: Iterator[bytes]) -> None:
    lines = []
    for row in map(_row, grains):
        channels = " ".join(f"{name}={text}" for name, text in dict(row["context"]).items())
        value = f"{row['value'] or channels} {row['unit']}".strip()
        names = (row["time"], row["device"], row.get("observer_id", row["type"]))
        lines.append((*names, value, row["clock"], row["content_address"]))
    if lines:
        print_table(("time", "device", "sensor", "value", "clock", "address"), lines)
    else:
        print("no readings", file=sys.stderr)
