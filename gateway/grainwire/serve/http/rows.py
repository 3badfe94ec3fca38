"""What `query` finds, as flat rows for a dashboard's JSON or CSV data source."""

import io
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from starlette.responses import Response

from ...exchange import as_csv
from ...exchange.rows import Row, as_text, number_of
from ...oms.fields import standard_type
from ...store.filter import BY_OWN_NAME, Filter
from ...times import format_time
from .grains import ORDER
from .operation import (
    API,
    DEVICE,
    JSON,
    OBSERVER,
    SINCE,
    UNTIL,
    Call,
    Json,
    Operation,
    Refusal,
    choice,
    count,
    json_text,
    moment,
    text,
)
from .readings import VALUES

_MAX_ROWS = 20_000  # an answer is whole before it is sent, and these make 10 MB
_CSV = "text/csv"
_EXACT = [name for name in BY_OWN_NAME if name != "observer_type"]  # `type` stands for that too


def _filter(given: Json) -> Filter:
    ends = []
    for ours, grafanas in (("since", "from"), ("until", "to")):
        if None not in (given[ours], given[grafanas]):
            raise Refusal(400, f"{ours} and {grafanas} mean the same: give one")
        ends.append(given[grafanas] if given[ours] is None else given[ours])
    if None not in ends and ends[0] > ends[1]:
        raise Refusal(400, "from is after to")
    grain_type = standard_type(given["type"] or "")
    return Filter(
        given["device"] or None,
        given["observer"],
        None if grain_type else given["type"],
        ends[0],
        ends[1],
        type=grain_type,
        **{name: given[name] for name in _EXACT},
    )


def _found(call: Call) -> Iterator[Row]:
    """A chart that was cut short would look whole, so only a `limit` cuts."""
    from ...exchange import exporting  # it brings every format

    wanted, limit, queries = _filter(call.given), call.given["limit"], call.storage.queries
    advice = "ask for a shorter span, fewer sensors or a limit"
    too_many = Refusal(400, f"over {_MAX_ROWS:,} rows match: {advice}", "TOO_MANY_ROWS")
    if limit is None and queries.count(wanted) > _MAX_ROWS:
        raise too_many
    with closing(queries.query(wanted, newest=call.given["order"] == "newest")) as found:
        raw = call.given["values"] == "raw"
        shown = exporting.rows((one.grain for one in found), call.storage.lens(), raw=raw)
        own = (row for row in shown if _is_wanted(row, call.given))
        rows = (part for row in own for part in row.by_channel())
        yield from islice(rows, limit or _MAX_ROWS)
        if limit is None and next(rows, None):  # a reading has a row for each channel
            raise too_many


def _is_wanted(row: Row, given: Json) -> bool:
    """On what no `Filter` can say. An empty device is the host."""
    return given["unit"] in (None, row.unit) and not (given["device"] == "" and row.device)


def _flat(row: Row) -> Json:
    """A column has one type, so `value` is a number or null, and `text` has what was recorded."""
    cells: Json = {name: as_text(cell or "") for name, cell in row._asdict().items()}
    times = {"time": format_time(row.time), "time_ms": row.time}
    return cells | times | {"value": number_of(row.value), "text": row.value}


def _rows(call: Call) -> Response:
    with call.storage.database.skips.watched() as skipped:
        rows = list(_found(call))
    headers = {"cache-control": "no-store", "grainwire-rows": str(len(rows))}
    if skipped:  # a table has no place to say that damage has left rows out
        headers["grainwire-skipped"] = str(len(skipped))
    if call.given["format"] == "json":
        listed = ",".join(json_text(_flat(row)) for row in rows)
        return Response(f"[{listed}]", 200, headers, JSON)
    as_csv.write_rows(table := io.StringIO(), rows)
    return Response(table.getvalue(), 200, headers, _CSV)


OPERATION = Operation(
    "listRows",
    f"{API}/rows",
    f"What `grainwire query` finds, a flat row for each value. Over {_MAX_ROWS:,} are refused",
    _rows,
    "Rows",
    (
        *(DEVICE, OBSERVER, text("type", "A sensor's type, or a grain's")),
        text("unit", "Only readings in this unit"),
        *(SINCE, UNTIL, moment("from", "The same as since"), moment("to", "The same as until")),
        *(text(name, f"With this {name}") for name in _EXACT),
        *(ORDER, count("limit", "Only the first so many", None, _MAX_ROWS)),
        choice("format", "CSV has the columns of an export", "json", "csv"),
        VALUES,
    ),
    also_returns=(_CSV,),
)
