"""Canonical MessagePack (OMS §4)."""

import math
import threading
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import msgpack

from .errors import GrainError, brief

_BOM = "\ufeff"


class _Packers(threading.local):
    """Making one costs more than packing a grain."""

    def __init__(self) -> None:
        self.packer = msgpack.Packer(buf_size=1024)


_packers = _Packers()


def _corrupt(reason: str) -> GrainError:
    return GrainError("ERR_CORRUPT", reason)


def _normal_text(text: str) -> str:
    if text.startswith(_BOM):
        raise _corrupt(f"{brief(text)} starts with a byte-order mark")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def check_text(text: str) -> None:
    if _normal_text(text) != text:
        reason = f"not canonical: {brief(ascii(text)[1:-1])} is not in Unicode NFC"
        raise GrainError("ERR_CORRUPT", reason, "not composed")


def normalise(value: Any, max_depth: int, depth: int = 1, loose: bool = False) -> Any:
    """The value with strings in NFC, keys sorted and nulls left out of maps."""
    if isinstance(value, str):
        return value if loose else _normal_text(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise GrainError("ERR_FLOAT_INVALID", f"{value} is not a finite number")
        return float(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise GrainError("ERR_RANGE", "an integer has more than 64 bits")
    if value is None or isinstance(value, int | bytes):
        return value
    if not isinstance(value, Mapping | list | tuple):
        raise GrainError("ERR_SCHEMA", f"a grain cannot hold a {type(value).__name__}")
    if depth > max_depth:
        raise _corrupt(f"nested deeper than the profile's {max_depth} levels")
    if not isinstance(value, Mapping):
        return [normalise(item, max_depth, depth + 1, loose) for item in value]
    entries = {}
    for key, item in value.items():
        if not isinstance(key, str):
            raise _corrupt(f"the map key {brief(key)} is not a string")
        if item is not None:
            if (key := _normal_text(key)) in entries:
                raise _corrupt(f"duplicate map key {brief(key)}")
            entries[key] = normalise(item, max_depth, depth + 1, loose)
    return dict(sorted(entries.items()))  # code points sort as their UTF-8 bytes do


def is_normal(value: dict[Any, Any] | list[Any], max_depth: int) -> bool:
    """True only if `normalise` would neither change nor refuse it. It is several times as quick."""
    items: Iterable[Any] = value
    if type(value) is dict:
        if not _are_normal_keys(tuple(value)):
            return False
        items = value.values()
    for item in items:
        if (kind := type(item)) is str:
            if not (item.isascii() or (item[0] != _BOM and unicodedata.is_normalized("NFC", item))):
                return False
        elif kind is int:
            if not -(2**63) <= item < 2**64:
                return False
        elif kind is float:
            if not math.isfinite(item):
                return False
        elif kind is dict or kind is list:
            if max_depth <= 1 or not is_normal(item, max_depth - 1):
                return False
        elif kind is not bool and kind is not bytes:
            return False
    return True


@lru_cache(maxsize=64)
def _are_normal_keys(keys: tuple[Any, ...]) -> bool:
    return all(type(key) is str and key.isascii() for key in keys) and list(keys) == sorted(keys)


def pack(normal: Any) -> bytes:
    try:
        packed: bytes = _packers.packer.pack(normal)
    except UnicodeEncodeError as error:
        raise _corrupt("a string holds a lone surrogate, which UTF-8 cannot") from error
    return packed


def _map_without_repeats(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    entries = {}
    for key, value in pairs:
        if key in entries:
            raise _corrupt(f"duplicate map key {brief(key)}")
        entries[key] = value
    return entries


def _no_extension(_code: int, _data: bytes) -> None:
    raise _corrupt("a MessagePack extension type")


def _explain(value: Any) -> None:
    """Raise the reason why a payload is not canonical, where it lies in the values."""
    if isinstance(value, str):
        check_text(value)
    elif isinstance(value, list):
        for item in value:
            _explain(item)
    elif isinstance(value, dict):
        if list(value) != sorted(value):
            raise _corrupt("not canonical: map keys are not sorted")
        for key, item in value.items():
            if item is None:
                raise _corrupt(f"not canonical: {brief(key)} is null, and must be left out")
            _explain([key, item])


def parse(data: bytes, max_depth: int) -> dict[str, Any]:
    try:
        payload = msgpack.unpackb(
            data, object_pairs_hook=_map_without_repeats, ext_hook=_no_extension
        )
    except GrainError:
        raise
    except msgpack.ExtraData as error:
        if isinstance(error.unpacked, dict):
            raise _corrupt("bytes follow the payload") from error
        payload = None
    except msgpack.StackError as error:
        raise _corrupt(f"nested deeper than the profile's {max_depth} levels") from error
    except UnicodeDecodeError as error:
        raise _corrupt("a string is not UTF-8") from error
    except (ValueError, msgpack.UnpackException) as error:
        raise _corrupt("the payload is cut short, or is not MessagePack") from error
    if not isinstance(payload, dict):
        raise GrainError("ERR_NOT_MAP", "the payload is not a map")
    return payload


def unpack(data: bytes, max_depth: int) -> dict[str, Any]:
    """The map in `data`, which must be exactly what `pack` would write for it."""
    try:  # a key that is there twice would make it shorter
        payload = unpack_trusted(data)
        if type(payload) is dict and is_normal(payload, max_depth) and pack(payload) == data:
            return payload
    except (ValueError, msgpack.UnpackException):
        pass
    payload = parse(data, max_depth)
    if pack(normalise(payload, max_depth)) != data:
        _explain(payload)
        raise _corrupt("not canonical: a float32, or a number or length not in its shortest form")
    return payload


def unpack_trusted(data: bytes) -> dict[str, Any]:
    payload: dict[str, Any] = msgpack.unpackb(data)
    return payload
