"""Grains: found, fetched, inspected and stored."""

from collections.abc import Iterator

import msgpack
from starlette.responses import Response

from ...oms.errors import GrainError, NotFoundError, brief
from ...oms.fields import context_of, fields_of
from ...oms.grain import Grain, address, encode, parents, read_trusted, unwrapped
from ...oms.payload import CBOR, COMPRESSED
from ...store.filter import BY_OWN_NAME
from ...times import now_ms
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
    from_json,
    text,
)

_HEADER = (("version", 1), ("flags", 1), ("type byte", 1), ("namespace hash", 2), ("seconds", 4))
_MAX_SHOWN = 8192
_MAX_SOURCES = 100
_TELLING = ("description", "content", "object", "conclusion", "name", "trigger")
_BYTES = "application/octet-stream"
_MAX_BATCH = 200  # one commit, for which the gateway's own must wait
ORDER = choice("order", "In time", "oldest", "newest")
CURSOR = text("cursor", "The next_cursor of the page before")


def inspect(call: Call, blob: bytes) -> Json:
    """A board's grain is shown with its upgrade, whichever of the two was asked for."""
    storage, store = call.storage, call.store
    with storage.database.snapshot():
        seal = storage.seal_of(whole := address(blob))
        grain = read_trusted(storage.readings.upgraded(whole) or blob)
        is_a_boards = "gw:device" in context_of(grain.fields)
        is_reading = is_a_boards and grain.fields["type"] != "tool"
        sources = parents(grain.fields) if is_reading else []
        board = store.get_blob(sources[0]) if sources else None
        return _shown(grain) | {
            "board": _shown(read_trusted(board)) if board else None,
            "state": store.state(grain.address),
            "history": store.history(grain.address),
            "seal": seal and seal._asdict(),
            "provenance": list(_provenance(call, grain.address)),
        }


def _shown(grain: Grain) -> Json:
    blob = unwrapped(grain.data)
    return {
        "content_address": grain.address,
        "grain": grain.fields,
        "size": len(blob),
        "bytes": blob[:_MAX_SHOWN],
        "parts": [{"name": name, "size": size} for name, size in _parts(blob, grain)],
    }


def _parts(blob: bytes, grain: Grain) -> Iterator[tuple[str, int]]:
    """The header's fields, then the payload's, each with the bytes that it takes."""
    yield from _HEADER
    body = blob[sum(size for _, size in _HEADER) :]
    if blob[1] & (COMPRESSED | CBOR):
        yield "payload", len(body)
        return
    names = {field.key: name for name, field in fields_of(grain.fields["type"]).items()}
    reader = msgpack.Unpacker()
    reader.feed(body)
    entries = reader.read_map_header()
    yield "number of fields", reader.tell()
    for _ in range(entries):
        start, key = reader.tell(), reader.unpack()
        reader.skip()
        yield str(names.get(key, key)), reader.tell() - start


def _provenance(call: Call, address: str) -> Iterator[Json]:
    """Nearest first."""
    for number, (source, its) in enumerate(call.store.provenance(address).items()):
        if number == _MAX_SOURCES:
            return
        fields = call.store.get(source) or {}
        said = next((fields[name] for name in _TELLING if isinstance(fields.get(name), str)), "")
        yield {
            "content_address": source,
            "type": fields.get("type"),
            "text": said[:200],
            "sources": its and its[:_MAX_SOURCES],
        }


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
    blob = _blob(call)
    name = f'attachment; filename="{address(blob)}.grain"'
    return Response(blob, 200, {"content-disposition": name}, _BYTES)


def _put(call: Call) -> Response:
    blobs = [call.body] if call.body_type == _BYTES else _encoded(call.body)
    for grain in map(call.storage.settings.read, blobs):
        if (name := _reserved(grain)) and not call.storage.writing.holds(grain):
            reason = f"only the gateway may write {brief(name)}: `grainwire import` takes an export"
            raise GrainError("ERR_SCHEMA", reason)
    return as_json({"content_addresses": call.store.put_batch(blobs)})


def _reserved(grain: Grain) -> str | None:
    """With a name under gw:, it would pass for a board's reading or the gateway's own record."""
    fields = grain.fields
    names = [*fields, *context_of(fields), fields.get("namespace"), fields.get("relation")]
    return next((name for name in map(str, names) if name.startswith("gw:")), None)


def _encoded(body: bytes) -> list[bytes]:
    given = from_json(body)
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
            *(text(name, f"With this {name}") for name in BY_OWN_NAME),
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
