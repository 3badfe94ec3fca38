"""A grain: nine bytes of header, then a canonical payload (OMS §3, §5, §13.4, §18)."""

import hashlib
import re
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import canonical, schema
from .compaction import compact, expand
from .errors import GrainError, brief
from .fields import TYPE_BYTES, fields_of, standard_type


class Profile(NamedTuple):
    name: str
    max_bytes: int
    max_depth: int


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
_UNREADABLE = {0x02: "encrypted", 0x04: "compressed", 0x20: "CBOR"}
_REFERENCES = {"cr": 0x08, "er": 0x10}
_SENSITIVITY = {"phi:": 3, "pii:": 2, "sec:": 2, "legal:": 2, "reg:": 1}


def address(blob: bytes) -> str:
    """The content address: SHA-256 of the whole grain, as 64 hex digits."""
    return hashlib.sha256(blob).hexdigest()


def parse_address(text: str) -> bytes:
    if not re.fullmatch("[0-9a-f]*", text):
        raise GrainError("ERR_HASH_FORMAT", f"{brief(text)} is not lowercase hexadecimal")
    if len(text) != 64:
        raise GrainError("ERR_HASH_LENGTH", f"an address has 64 digits, not {len(text)}")
    return bytes.fromhex(text)


def flags_for(payload: Mapping[str, Any]) -> int:
    """The header flags that a compacted payload calls for."""
    tags = payload.get("tags", ())
    levels = [level for start, level in _SENSITIVITY.items() for t in tags if t.startswith(start)]
    references = sum(bit for key, bit in _REFERENCES.items() if payload.get(key))
    return max(levels, default=0) << 6 | references


def encode(grain: Mapping[str, Any], *, profile: str = "extended") -> bytes:
    """The canonical bytes of a grain given with full field names."""
    limits = _profile(profile)
    if not isinstance(grain, Mapping):
        raise GrainError("ERR_NOT_MAP", f"a grain is a mapping, not a {type(grain).__name__}")
    type_name = _type_of(grain.get("type"))
    standard = standard_type(type_name)
    if standard is None:
        raise GrainError("ERR_UNKNOWN_TYPE", f"unknown memory type: {brief(type_name)}")
    payload = canonical.normalise(compact(grain, fields_of(standard)), limits.max_depth)
    _check_fields(expand(payload, fields_of(standard)), limits)
    packed = canonical.pack(payload)
    header = HEADER.pack(
        1, flags_for(payload), TYPE_BYTES[standard], _namespace_hash(payload), _seconds(payload)
    )
    blob = header + packed
    _check_size(blob, limits)
    return blob


def decode(blob: bytes, *, profile: str = "extended") -> dict[str, Any]:
    """Verify a grain, and return it with full field names."""
    limits = _profile(profile)
    if not isinstance(blob, bytes | bytearray | memoryview):
        raise TypeError(f"a grain is bytes, not {type(blob).__name__}")
    _check_size(blob, limits)
    if len(blob) < 10:
        raise GrainError("ERR_TOO_SHORT", f"a grain has at least 10 bytes, not {len(blob)}")
    version, flags, type_byte, namespace_hash, seconds = HEADER.unpack_from(blob)
    if version != 1:
        raise GrainError("ERR_VERSION", f"unsupported format version: {version}")
    if flags & _SIGNED:
        raise GrainError("ERR_SIGNED_MISMATCH", "the signed flag is set, but there is no envelope")
    for bit, form in _UNREADABLE.items():
        if flags & bit:
            raise GrainError("ERR_CORRUPT", f"the payload is flagged {form}, not plain MessagePack")
    payload = canonical.unpack(bytes(blob[HEADER.size :]), limits.max_depth)
    type_name = _type_of(payload.get("t"))
    standard = standard_type(type_name)
    fields = expand(payload, fields_of(type_name))
    if standard is None:
        if type_byte <= len(TYPE_BYTES):
            raise GrainError("ERR_UNKNOWN_TYPE", f"unknown memory type: {brief(type_name)}")
        return fields  # a later or a domain type: opaque (§19.4)
    _check_fields(fields, limits)
    wanted = flags_for(payload)
    if flags >> 6 < wanted >> 6:
        raise GrainError("ERR_SENSITIVITY_MISMATCH", "the header's sensitivity is below the tags'")
    for what, agrees in (
        ("type", type_byte == TYPE_BYTES[standard]),
        ("namespace hash", namespace_hash == _namespace_hash(payload)),
        ("time", seconds == _seconds(payload)),
        ("reference flags", flags & 0x18 == wanted & 0x18),
    ):
        if not agrees:
            raise GrainError("ERR_CORRUPT", f"the header's {what} does not match the payload")
    return fields


def decode_trusted(blob: bytes) -> dict[str, Any]:
    """The fields of a grain that was verified or made here."""
    payload = canonical.unpack_trusted(blob[HEADER.size :])
    return expand(payload, fields_of(payload["t"]))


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


def _check_size(blob: bytes | bytearray | memoryview, limits: Profile) -> None:
    if len(blob) > limits.max_bytes:
        reason = f"too large: {len(blob)} bytes, over the {limits.name} limit of {limits.max_bytes}"
        raise GrainError("ERR_CORRUPT", reason)


def _check_fields(fields: dict[str, Any], limits: Profile) -> None:
    schema.check(fields)
    if limits.name != "lightweight":
        return
    for name in _NOT_LIGHTWEIGHT:
        if name in fields:
            raise GrainError("ERR_SCHEMA", f"the lightweight profile has no {name}")
    if not all(isinstance(value, str) for value in fields.get("context", {}).values()):
        raise GrainError("ERR_SCHEMA", "in the lightweight profile, context holds only strings")


def _namespace_hash(payload: Mapping[str, Any]) -> bytes:
    return hashlib.sha256(payload.get("ns", "shared").encode()).digest()[:2]


def _seconds(payload: Mapping[str, Any]) -> int:
    seconds: int = payload["ca"] // 1000
    if not 0 <= seconds < 2**32:
        raise GrainError("ERR_RANGE", "created_at must fall between 1970 and 2106")
    return seconds
