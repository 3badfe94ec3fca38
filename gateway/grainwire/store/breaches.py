"""The record of a reading that broke a limit: an Event that cites the reading and the rule."""

from contextlib import closing
from itertools import islice
from typing import Any

from ..oms.did import SigningKey
from ..oms.grain import Grain, read_trusted, signed
from ..times import format_time
from .filter import Filter
from .limits import Gauge
from .readings.sensor import Reading
from .storage import Storage

BREACH = "gw:breach"
_NAMESPACE = "robotics:safety"
_VERSION = 1
_MAX_WORDS = 300  # of a rule's text
_FACTS = ("sensor", "channel", "value", "unit", "reading", "rule")


def breach_grain(gauge: Gauge, reading: Reading, value: str, key: SigningKey) -> Grain:
    """It has the reading's time, so a step and the gateway that both see it make one grain."""
    limit, sensor, address = gauge.limit, gauge.sensor, reading.address
    name = ".".join(filter(None, (sensor.observer_id, gauge.channel)))
    name += f" on {sensor.device}" if sensor.device else ""
    broken = f"the rule {limit.text[:_MAX_WORDS]!r}" if limit.rule else "the step's condition"
    amount = f"{value[:_MAX_WORDS]} {sensor.unit}".strip()
    facts = (sensor.observer_id, gauge.channel, value, sensor.unit, address, limit.rule)
    context = {name: fact for name, fact in zip(_FACTS, facts, strict=True) if fact}
    fields = {
        "type": "event",
        "subject": sensor.name,
        "relation": BREACH,
        "object": str(limit),
        "content": f"{name} read {amount}, which breaks {broken} ({limit})",
        "context": context | {"gw:version": _VERSION, "gw:device": sensor.device},
        "provenance_chain": [
            {"source_hash": source, "method": "observed", "weight": 1.0}
            for source in filter(None, (address, limit.rule))
        ],
        "namespace": _NAMESPACE,
        "created_at": reading.time_ms,
        "author_did": key.did,
    }
    return signed(fields, key)


def is_breach(grain: Grain) -> bool:
    return grain.fields.get("relation") == BREACH and isinstance(grain.fields.get("context"), dict)


def list_breaches(storage: Storage, most: int, since_ms: int | None = None) -> list[dict[str, Any]]:
    """Newest first."""
    wanted = Filter(type="event", relation=BREACH, since_ms=since_ms)
    with storage.database.snapshot(), closing(storage.queries.query(wanted, newest=True)) as found:
        grains = filter(is_breach, (read_trusted(one.grain) for one in found))
        return [_data(storage, grain) for grain in islice(grains, most)]


def _data(storage: Storage, grain: Grain) -> dict[str, Any]:
    context = {k: v for k, v in grain.fields["context"].items() if isinstance(v, str)}
    device = context.get("gw:device")
    return {
        "address": grain.address,
        "time_ms": grain.time_ms,
        "time": format_time(grain.time_ms),
        "text": str(grain.fields.get("content", "")),
        "limit": str(grain.fields.get("object", "")),
        "device": device and storage.names().present(device, grain.time_ms),
        **{name: context.get(name) for name in _FACTS},
    }
