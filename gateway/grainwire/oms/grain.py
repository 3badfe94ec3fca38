"""A grain: nine bytes of header, then a canonical payload (OMS §3, §5, §13.4, §18)."""

import hashlib
import re
import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from . import canonical, payload, schema
from .compaction import compact, expand
from .errors import GrainError, brief
from .fields import NESTED, OLDER_TYPES, TYPE_BYTES, fields_of, standard_type

if TYPE_CHECKING:  # cryptography is loaded only when a signature is met
    from .did import Documents, SigningKey

ORDERED = "gw:ordered"  # the tag of a checkpoint, whose `created_at` follows its predecessor's
_LAST_MS = 2**32 * 1000 - 1


class Grain(NamedTuple):
    data: bytes  # as it is stored: a signed one is in its envelope
    address: str
    fields: dict[str, Any]
    signer: str | None = None  # verified
    deviation: str | None = None

    @property
    def time_ms(self) -> int:
        """Of the event (OMS §6.1). Queries filter and sort by it."""
        time = self.fields.get("timestamp_ms")
        if type(time) is not int or not 0 < time <= _LAST_MS:
            return self.created_ms
        tags = self.fields.get("structural_tags")
        return self.created_ms if isinstance(tags, list) and ORDERED in tags else time

    @property
    def created_ms(self) -> int:
        time = self.fields.get("created_at")
        return min(max(time, 0), _LAST_MS) if type(time) is int else 0


class Profile(NamedTuple):
    name: str
    max_bytes: int
    max_depth: int


class _Layout(NamedTuple):
    """Of a grain's fields, in the order of their short keys."""

    keys: list[str]
    names: list[str]
    nesting: list[tuple[str, str]]  # the name and key of each whose maps have short keys too


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("lightweight", 512, 8),
        Profile("standard", 32 * 1024, 16),
        Profile("extended", 1024 * 1024, 32),
    )
}

HEADER = struct.Struct(">BBB2sI")
_NOT_LIGHTWEIGHT = ("derived_from", "provenance_chain", "content_refs", "embedding_refs")
_SIGNED = 0x01
_ENCRYPTED = 0x02
ENVELOPE_STARTS = (b"\xd2", b"\x84")  # with and without its tag
GRAIN_STARTS = (b"\x01", *ENVELOPE_STARTS)
_ADDRESS = re.compile("[0-9a-f]{64}")
MAX_ENVELOPE = 4096  # what it may add to its grain
_REFERENCES = {"cr": 0x08, "er": 0x10}
_SPELT_OUT = ("provenance_chain",)  # its maps have no short keys
_SENSITIVITY = {"phi:": 3, "pii:": 2, "sec:": 2, "legal:": 2, "reg:": 1}


def address(blob: bytes) -> str:
    """Return a grain's address, which is its SHA-256.

    That is 64 hex digits, of the whole grain with no envelope.
    """
    return hashlib.sha256(unwrapped(blob)).hexdigest()


def parse_address(text: str) -> bytes:
    if not re.fullmatch("[0-9a-f]*", text):
        raise GrainError("ERR_HASH_FORMAT", f"{brief(text)} is not lowercase hexadecimal")
    if len(text) != 64:
        raise GrainError("ERR_HASH_LENGTH", f"an address has 64 digits, not {len(text)}")
    return bytes.fromhex(text)


def flags_for(compacted: Mapping[str, Any]) -> int:
    """The header flags that a compacted payload calls for."""
    if not ("tags" in compacted or "cr" in compacted or "er" in compacted):
        return 0
    tags = compacted.get("tags", ())
    levels = [level for start, level in _SENSITIVITY.items() for t in tags if t.startswith(start)]
    references = sum(bit for key, bit in _REFERENCES.items() if compacted.get(key))
    return max(levels, default=0) << 6 | references


def encode(
    grain: Mapping[str, Any],
    *,
    profile: str = "extended",
    key: "SigningKey | None" = None,
    cbor: bool = False,
    compress: bool = False,
    type_byte: int | None = None,
) -> bytes:
    """Return the bytes of a grain, given as a dict.

    It has full field names. With a `key` the grain is born signed, and comes in its COSE envelope.
    A type that is not a standard one needs its `type_byte`, from 0xF0 to 0xFF.
    """
    limits = _profile(profile)
    if not (key or cbor or compress) and (quickly := _as_it_stands(grain, limits)):
        return quickly.data
    if not isinstance(grain, Mapping):
        raise GrainError("ERR_NOT_MAP", f"a grain is a mapping, not a {type(grain).__name__}")
    type_name = _type_of(grain.get("type"))
    standard = standard_type(type_name)
    if standard is None and type_byte not in range(0xF0, 0x100):
        raise GrainError("ERR_UNKNOWN_TYPE", f"unknown memory type: {brief(type_name)}")
    table = fields_of(type_name)
    compacted = canonical.normalise(compact(grain, table), limits.max_depth)
    _check_fields(expand(compacted, table), limits)
    flags = flags_for(compacted) | bool(key) | payload.CBOR * cbor | payload.COMPRESSED * compress
    _check_size(len(canonical.pack(compacted)) + HEADER.size, limits)
    number = TYPE_BYTES[standard] if standard else type_byte
    header = HEADER.pack(1, flags, number, _namespace_hash(compacted), _seconds(compacted))
    blob = header + payload.write(compacted, flags)
    _check_size(len(blob), limits)
    if key is None:
        return blob
    from . import cose

    return cose.wrap(blob, key, f"application/vnd.mg+{'cbor' if cbor else 'msgpack'}")


def encoded(fields: Mapping[str, Any]) -> Grain:
    """What `read` would give of `encode`'s bytes."""
    return _as_it_stands(fields, PROFILES["extended"]) or read_trusted(encode(fields))


def _as_it_stands(given: Mapping[str, Any], limits: Profile) -> Grain | None:
    """The quick way to encode. None wherever a field needs changing, or would be refused."""
    if type(given) is not dict or type(type_name := given.get("type")) is not str:
        return None
    if (layout := _layout(type_name, tuple(given))) is None:
        return None
    keys, names, nesting = layout
    values = list(map(given.__getitem__, names))
    try:
        if not canonical.is_normal(values, limits.max_depth):
            values = canonical.normalise(values, limits.max_depth)
        fields, compacted = dict(zip(names, values)), dict(zip(keys, values))  # noqa: B905
        if None in values:
            return None
        _check_fields(fields, limits)
        for name, key in nesting:
            items = [compact(item, NESTED[name]) for item in fields[name]]
            compacted[key] = canonical.normalise(items, limits.max_depth, 2)
        body, number = canonical.pack(compacted), TYPE_BYTES[OLDER_TYPES.get(type_name, type_name)]
        named = (number, _namespace_hash(compacted), _seconds(compacted))
        blob = HEADER.pack(1, flags_for(compacted), *named) + body
        _check_size(len(blob), limits)
    except GrainError:
        return None
    return Grain(blob, hashlib.sha256(blob).hexdigest(), fields)


@lru_cache(maxsize=64)
def _layout(type_name: str, names: tuple[str, ...]) -> _Layout | None:
    """None unless the type and every field are standard ones."""
    table = fields_of(type_name)
    if standard_type(type_name) is None or not table.keys() >= set(names):
        return None
    ordered = _in_order(type_name, names)
    nesting = [(name, key) for key, name in ordered if name in NESTED and name not in _SPELT_OUT]
    return _Layout([key for key, _ in ordered], [name for _, name in ordered], nesting)


def signed(fields: Mapping[str, Any], key: "SigningKey") -> Grain:
    return read_trusted(encode(fields, key=key))._replace(signer=key.did)


def made(fields: dict[str, Any]) -> Grain:
    """What `encode` gives, several times as quickly, for fields that our own code has made.

    Nothing is checked but the size and the time. The values must be canonical already: maps sorted
    and without nulls, text in NFC, floats finite and given as floats, no tags and no references.
    """
    compacted = {key: fields[name] for key, name in _in_order(fields["type"], tuple(fields))}
    number = TYPE_BYTES[fields["type"]]
    header = HEADER.pack(1, 0, number, _namespace_hash(compacted), _seconds(compacted))
    blob = header + canonical.pack(compacted)
    _check_size(len(blob), PROFILES["extended"])
    return Grain(blob, hashlib.sha256(blob).hexdigest(), fields)


def decode(
    blob: bytes,
    *,
    profile: str = "extended",
    documents: "Documents | None" = None,
    verify_signature: bool = True,
) -> dict[str, Any]:
    """Verify a grain's bytes, and return it as a dict.

    It takes a signed grain's envelope too, and gives full field names. `documents` holds the DID
    document of each did:web that may have signed, by its id.
    """
    return read(blob, _profile(profile), (documents or {}) if verify_signature else None).fields


def read(
    data: bytes,
    limits: Profile = PROFILES["extended"],
    documents: "Documents | None" = None,
    loose: bool = False,
) -> Grain:
    """With no `documents` a signature goes unchecked, and there is no signer.

    With `loose`, a grain that is sound but does not conform is kept, and says how it deviates.
    """
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise TypeError(f"a grain is bytes, not {type(data).__name__}")
    blob = data = bytes(data)
    signer = None
    if wrapped := data[:1] in ENVELOPE_STARTS:
        from . import cose

        _check_size(len(data) - MAX_ENVELOPE, limits)
        envelope = cose.parse(data)
        blob = envelope.payload
        signer = None if documents is None else cose.signer(envelope, documents)
    _check_size(len(blob), limits)
    if len(blob) < 10:
        raise GrainError("ERR_TOO_SHORT", f"a grain has at least 10 bytes, not {len(blob)}")
    if blob[0] != 1:
        raise GrainError("ERR_VERSION", f"unsupported format version: {blob[0]}", "newer")
    flags = blob[1]
    if bool(flags & _SIGNED) != wrapped:
        raise GrainError(
            "ERR_SIGNED_MISMATCH", "a grain has the signed flag exactly when it has an envelope"
        )
    if flags & _ENCRYPTED:
        raise GrainError(
            "ERR_CORRUPT", "the payload is flagged encrypted, and there is no key for it"
        )
    if limits.name == "lightweight" and flags & (_SIGNED | payload.CBOR | payload.COMPRESSED):
        raise GrainError("ERR_CORRUPT", "a lightweight grain is plain, unsigned MessagePack")
    body = payload.plain(blob[HEADER.size :], flags, limits.max_bytes)
    try:
        fields, deviation = _conforming(blob, body, limits), None
    except GrainError as error:
        if not loose:
            raise
        fields, deviation = _loose_fields(body, flags), str(error)
    return Grain(data, hashlib.sha256(blob).hexdigest(), fields, signer, deviation)


def read_trusted(data: bytes) -> Grain:
    """A grain that has been read before, or was made here."""
    blob = unwrapped(data)
    body = payload.plain(blob[HEADER.size :], blob[1], PROFILES["extended"].max_bytes)
    compacted = payload.read_trusted(body, blob[1])
    fields = expand(compacted, fields_of(compacted["t"]), loose=True)
    return Grain(data, hashlib.sha256(blob).hexdigest(), fields)


def decode_trusted(data: bytes) -> dict[str, Any]:
    return read_trusted(data).fields


def unwrapped(data: bytes) -> bytes:
    if data[:1] not in ENVELOPE_STARTS:
        return data
    from . import cose

    return cose.parse(bytes(data)).payload


def length_of(data: bytes) -> int:
    """Of the grain or envelope at the start of `data`."""
    if data[:1] in ENVELOPE_STARTS:
        from . import cose

        return cose.length(data)
    if len(data) < 10:
        raise GrainError("ERR_TOO_SHORT", f"a grain has at least 10 bytes, not {len(data)}")
    return HEADER.size + payload.length(
        data[HEADER.size :], data[1], PROFILES["extended"].max_bytes
    )


def parents(fields: Mapping[str, Any]) -> list[str]:
    """The addresses in `derived_from`, which areev writes as one string."""
    named = fields.get("derived_from")
    named = named if isinstance(named, list) else [named]
    texts = (item.removeprefix("sha256:") for item in named if isinstance(item, str))
    return [text for text in texts if _ADDRESS.fullmatch(text)]


def _conforming(blob: bytes, body: bytes, limits: Profile) -> dict[str, Any]:
    _, flags, type_byte, namespace_hash, seconds = HEADER.unpack_from(blob)
    compacted = payload.read_strictly(body, flags, limits.max_depth)
    type_name = _type_of(compacted.get("t"))
    standard = standard_type(type_name)
    fields = expand(compacted, fields_of(type_name))
    if standard is None:
        if type_byte <= len(TYPE_BYTES):
            raise GrainError("ERR_UNKNOWN_TYPE", f"unknown memory type: {brief(type_name)}")
        return fields  # a later or a domain type: opaque (§19.4)
    _check_fields(fields, limits)
    wanted = flags_for(compacted)
    if flags >> 6 < wanted >> 6:
        raise GrainError("ERR_SENSITIVITY_MISMATCH", "the header's sensitivity is below the tags'")
    found = (type_byte, namespace_hash, seconds, flags & 0x18)
    due = (TYPE_BYTES[standard], _namespace_hash(compacted), _seconds(compacted), wanted & 0x18)
    if found != due:
        parts = zip(("type", "namespace hash", "time", "reference flags"), found, due, strict=True)
        what = next(name for name, one, other in parts if one != other)
        raise GrainError("ERR_CORRUPT", f"the header's {what} does not match the payload")
    return fields


def _loose_fields(body: bytes, flags: int) -> dict[str, Any]:
    """What a store cannot do without: a sound map, with a type and a time."""
    compacted = payload.read_loosely(body, flags, PROFILES["extended"].max_depth)
    fields = expand(compacted, fields_of(_type_of(compacted.get("t"))), loose=True)
    if type(fields.get("created_at")) is not int:
        raise GrainError("ERR_SCHEMA", "missing required field: created_at")
    return fields


@lru_cache(maxsize=64)
def _in_order(type_name: str, names: tuple[str, ...]) -> list[tuple[str, str]]:
    return sorted((fields_of(type_name)[name].key, name) for name in names)


def _profile(name: str) -> Profile:
    if name not in PROFILES:
        raise ValueError(f"profile must be one of {', '.join(PROFILES)}, not {name!r}")
    return PROFILES[name]


def _type_of(name: object) -> str:
    if name is None:
        raise GrainError("ERR_NO_TYPE", "missing required field: type")
    if not isinstance(name, str):
        raise GrainError("ERR_UNKNOWN_TYPE", f"unknown memory type: {brief(name)}")
    return name


def _check_size(size: int, limits: Profile) -> None:
    if size > limits.max_bytes:
        reason = f"too large: {size} bytes, over the {limits.name} limit of {limits.max_bytes}"
        raise GrainError("ERR_CORRUPT", reason, "too large")


def _check_fields(fields: dict[str, Any], limits: Profile) -> None:
    schema.check(fields)
    if limits.name != "lightweight":
        return
    for name in _NOT_LIGHTWEIGHT:
        if name in fields:
            raise GrainError("ERR_SCHEMA", f"the lightweight profile has no {name}")
    if not all(isinstance(value, str) for value in fields.get("context", {}).values()):
        raise GrainError("ERR_SCHEMA", "in the lightweight profile, context holds only strings")


def _namespace_hash(compacted: Mapping[str, Any]) -> bytes:
    return _short_hash(compacted.get("ns", "shared"))


@lru_cache(maxsize=16)
def _short_hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:2]


def _seconds(compacted: Mapping[str, Any]) -> int:
    seconds: int = compacted["ca"] // 1000
    if not 0 <= seconds < 2**32:
        raise GrainError("ERR_RANGE", "created_at must fall between 1970 and 2106")
    return seconds
