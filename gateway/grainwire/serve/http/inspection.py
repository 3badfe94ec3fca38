"""Everything that the store can show of one grain."""

from collections.abc import Iterator

import msgpack

from ...oms.fields import fields_of
from ...oms.grain import Grain, parents, read_trusted, unwrapped
from ...oms.payload import CBOR, COMPRESSED
from .operation import Call, Json

_HEADER = (("version", 1), ("flags", 1), ("type byte", 1), ("namespace hash", 2), ("seconds", 4))
_MAX_SHOWN = 8192
_MAX_SOURCES = 100
_TELLING = ("description", "content", "object", "conclusion", "name", "trigger")


def inspect(call: Call, blob: bytes) -> Json:
    """A board's grain is shown with its upgrade, whichever of the two was asked for."""
    folder, store = call.folder, call.store
    with folder.database.snapshot():
        seal = folder.seals.of(call.given["address"])
        grain = read_trusted(folder.seals.upgraded(call.given["address"]) or blob)
        context = grain.fields.get("context")
        is_reading = isinstance(context, dict) and "gw:device" in context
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
