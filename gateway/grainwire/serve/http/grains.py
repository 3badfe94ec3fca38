"""Grains: found, fetched, inspected and stored."""

import json

from starlette.responses import Response

from ...oms.errors import NotFoundError
from ...oms.grain import encode, read_trusted
from ...store.wall_clock import now_ms
from .inspection import inspect
from .operation import (
    ADDRESS,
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
    as_json,
    choice,
    count,
    text,
)

_BYTES = "application/octet-stream"
_MAX_BATCH = 200  # one commit, for which the gateway's own must wait
ORDER = choice("order", "In time", "oldest", "newest")
CURSOR = text("cursor", "The next_cursor of the page before")


def _find(call: Call) -> Json:
    filters = dict(call.given)
    words, order = filters.pop("search"), filters.pop("order")
    try:
        if words is not None:
            return call.store.search(words, **filters)
        return call.store.query(order=order, **filters)
    except ValueError as error:
        raise Refusal(400, str(error)) from None


def _blob(call: Call) -> bytes:
    blob = call.store.get_blob(call.given["address"])
    if blob is None:
        raise NotFoundError(f"no grain has the address {call.given['address']}")
    return blob


def _get(call: Call) -> Json:
    grain = read_trusted(_blob(call))
    state = call.store.state(grain.address)
    return {"content_address": grain.address, "grain": grain.fields, "state": state}


def _raw(call: Call) -> Response:
    name = f'attachment; filename="{call.given["address"]}.grain"'
    return Response(_blob(call), 200, {"content-disposition": name}, _BYTES)


def _put(call: Call) -> Response:
    blobs = [call.body] if call.body_type == _BYTES else _encoded(call.body)
    return as_json({"content_addresses": call.store.put_batch(blobs)})


def _encoded(body: bytes) -> list[bytes]:
    try:
        given = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None
    grains = given if isinstance(given, list) else [given]
    if len(grains) > _MAX_BATCH:
        raise Refusal(413, f"a request stores at most {_MAX_BATCH} grains")
    if not all(isinstance(fields, dict) for fields in grains):
        raise Refusal(400, "the body is a grain's fields as an object, or a list of such")
    return [encode({"created_at": now_ms()} | fields) for fields in grains]


_FIELDS = {"$ref": "#/components/schemas/Grain"}
OPERATIONS = (
    Operation(
        "findGrains",
        f"{API}/grains",
        "The grains in force, readings among them, in the envelope of OMS §28.1",
        _find,
        "Grains",
        (
            text("search", "Words that each must have; the best come first"),
            text("type", "A grain type, such as goal"),
            *(DEVICE, OBSERVER, SINCE, UNTIL),
            *(text(name, f"With this {name}") for name in ("namespace", "subject", "relation")),
            *(ORDER, count("limit", "At most so many", 100, 1000), CURSOR),
        ),
    ),
    Operation(
        "putGrains",
        f"{API}/grains",
        f"Store a grain's bytes, or up to {_MAX_BATCH} grains as JSON: all or none."
        " A created_at that is left out is now",
        _put,
        "Stored",
        method="POST",
        writes=True,
        takes={
            JSON: {"oneOf": [_FIELDS, {"type": "array", "items": _FIELDS, "maxItems": _MAX_BATCH}]},
            _BYTES: {"type": "string", "format": "binary"},
        },
    ),
    Operation(
        "getGrain", f"{API}/grains/{{address}}", "A grain and its state", _get, "Held", (ADDRESS,)
    ),
    Operation(
        "getGrainBytes", f"{API}/grains/{{address}}/raw", "Its bytes", _raw, _BYTES, (ADDRESS,)
    ),
    Operation(
        "inspectGrain",
        f"{API}/grains/{{address}}/inspection",
        "Its bytes part by part, the board's grain behind a reading, its seal and its provenance",
        lambda call: inspect(call, _blob(call)),
        "Inspection",
        (ADDRESS,),
    ),
)
