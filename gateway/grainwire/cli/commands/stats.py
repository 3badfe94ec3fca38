"""`stats`."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from ...exchange.as_csv import write_table
from ...oms.errors import printable
from ...store.stats import COLUMNS, GROUPINGS, statistics
from ...times import duration_text, parse_zone
from ..options import FILTERS, FORMAT, RAW, existing_storage, filter_of
from ..output import print_table, to_json
from ..parser import command, count, option

# A table leaves out those in which every row is empty.
_IN_A_TABLE = (
    *("start", "device", "sensor", "channel", "type", "place", "count", "min", "min_time", "mean"),
    *("max", "max_time", "increase", "unit", "states", "changes", "faults"),
)


@command(
    "stats",
    "--every 1d --by place --since 7d",
    *FILTERS,
    option("--every SPAN", "a row for each span, such as 15min, 1h, 1d, 1w or 1mo"),
    option("--by", "what a row stands for (default: sensor)", choices=GROUPINGS),
    option("--timezone --tz ZONE", "the zone of its days (default: the store's, else UTC)"),
    option("--limit N", "at most N rows", type=count),
    FORMAT,
    RAW,
)
def stats(options: Namespace) -> None:
    with existing_storage(options) as storage:
        zone = parse_zone(options.timezone) if options.timezone else storage.settings.zone()
        wanted = filter_of(options, zone, dates_too=True)
        rows = statistics(storage, wanted, options.every, options.by, zone, raw=options.raw)
    rows = rows[: options.limit]
    if options.format == "jsonl":
        sys.stdout.writelines(to_json(row) + "\n" for row in rows)
    elif options.format == "csv":
        write_table(sys.stdout, COLUMNS, rows, printable if sys.stdout.isatty() else str)
    elif rows:
        names = [
            name
            for name in _IN_A_TABLE
            if any(row[name] not in (None, "") and (name != "faults" or row[name]) for row in rows)
        ]
        print_table(names, [[_in_brief(name, row[name]) for name in names] for row in rows])
    if not rows:
        print("no readings in that span", file=sys.stderr)


def _in_brief(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return ", ".join(f"{state}: {duration_text(seconds)}" for state, seconds in value.items())
    if isinstance(value, float):
        return f"{value:.6g}" if name == "mean" else f"{value:.12g}"
    return value
