"""Selective disclosure: a grain with some fields replaced by their hashes (OMS §10)."""

import hashlib
import hmac
from collections.abc import Iterable, Mapping
from typing import Any

from . import canonical
from .compaction import compact
from .errors import GrainError
from .fields import NOT_ELIDABLE, fields_of
from .grain import address, decode, encode


def _elision_hash(type_name: str, name: str, value: Any) -> str:
    (stored,) = compact({name: value}, fields_of(type_name)).values()
    return "sha256:" + hashlib.sha256(canonical.pack(canonical.normalise(stored, 32))).hexdigest()


def disclose(blob: bytes, hide: Iterable[str]) -> bytes:
    """Return a grain with these fields replaced by hashes.

    The hashes have no salt, so a short or guessable value is not hidden well.
    """
    fields = decode(blob, verify_signature=False)
    elided = {}
    for name in [hide] if isinstance(hide, str) else hide:
        if name in NOT_ELIDABLE or name not in fields:
            problem = "may not be elided" if name in NOT_ELIDABLE else "is not in this grain"
            raise GrainError("ERR_SCHEMA", f"{name} {problem}")
        elided[name] = _elision_hash(fields["type"], name, fields.pop(name))
    elided |= fields.get("_elided", {})
    source = fields.get("_disclosure_of", "sha256:" + address(blob))
    return encode(fields | {"_elided": elided, "_disclosure_of": source})


def reveals(disclosed: bytes, values: Mapping[str, Any]) -> bool:
    """Tell whether these are the values that `disclose` hid."""
    fields = decode(disclosed)
    claimed = fields.get("_elided", {})
    return bool(values) and all(
        hmac.compare_digest(
            str(claimed.get(name)).encode(), _elision_hash(fields["type"], name, value).encode()
        )
        for name, value in values.items()
    )
