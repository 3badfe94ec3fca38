"""Between full field names and short keys (OMS §4.7, §4.8, §6)."""

from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from .errors import GrainError, brief
from .fields import NESTED, Field

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_BY_KEY: dict[int, dict[str, Field]] = {}
_PLAIN_NAMES: dict[int, dict[str, str]] = {}  # by key, of the fields with none nested


def _by_key(table: dict[str, Field]) -> dict[str, Field]:
    if id(table) not in _BY_KEY:  # the tables are constants
        _PLAIN_NAMES[id(table)] = {f.key: f.name for f in table.values() if f.name not in NESTED}
        _BY_KEY[id(table)] = {field.key: field for field in table.values()}
    return _BY_KEY[id(table)]


def epoch_ms(moment: datetime) -> int:
    """A time with no zone is taken as UTC, so that an address does not depend on the machine."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return (aware - _EPOCH) // timedelta(milliseconds=1)


def _coerce(field: Field, value: Any) -> Any:
    if field.kind in ("share", "float") and type(value) is int and value.bit_length() <= 64:
        return float(value)
    if field.kind == "time" and isinstance(value, datetime):
        return epoch_ms(value)
    if field.name in NESTED and isinstance(value, list | tuple):
        table = NESTED[field.name]
        return [compact(item, table) if isinstance(item, Mapping) else item for item in value]
    return value


def compact(fields: Mapping[str, Any], table: dict[str, Field]) -> dict[str, Any]:
    payload = {}
    for name, value in fields.items():
        if name in table:
            payload[table[name].key] = _coerce(table[name], value)
        elif name in _by_key(table):
            full = _by_key(table)[name].name
            raise GrainError("ERR_SCHEMA", f"{name!r} is the short key of {full}: write {full}")
        else:
            payload[name] = value
    return payload


def expand(payload: dict[str, Any], table: dict[str, Field], loose: bool = False) -> dict[str, Any]:
    """With `loose`, a full name may stand for its short key, but not beside it."""
    by_key = _by_key(table)
    if (plain := _PLAIN_NAMES[id(table)]).keys() >= payload.keys():
        return dict(zip(map(plain.__getitem__, payload), payload.values(), strict=True))
    fields = {}
    for key, value in payload.items():
        field = by_key.get(key)
        if field is None:
            if key in table and (not loose or table[key].key in payload):
                reason = f"not canonical: {brief(key)} must be compacted to {table[key].key!r}"
                raise GrainError("ERR_CORRUPT", reason)
            fields[key] = value
        elif field.name in NESTED and isinstance(value, list):
            nested = NESTED[field.name]
            fields[field.name] = [
                expand(v, nested, loose) if isinstance(v, dict) else v for v in value
            ]
        else:
            fields[field.name] = value
    return fields
