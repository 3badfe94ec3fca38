"""What sensors saw, on boards and on the host: reading it, recording it and fusing it."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from ..oms.errors import GrainwireError, NotFoundError, brief
from ..oms.fields import context_of
from ..oms.grain import Grain
from ..store.content import SCHEME, digests_in
from ..store.criteria import exact
from ..store.filter import Filter
from ..store.plain import plain
from ..store.storage import Storage
from .logbook import Logbook, checked_text
from .records import grains, list_in, load, provenance, resolve, text_in

HOST = "gw:host"  # in the context of a host's observation: the DID of its store
_CODE = re.compile(r"0\d+|\d{16,}")  # such as a barcode, which a float would change


class Observation(NamedTuple):
    """A reading, from `Robot.observe` or `Robot.capture`."""

    address: str
    time_ms: int
    fields: dict[str, Any]

    @classmethod
    def of(cls, grain: Grain) -> "Observation":
        """For this package: read it from its grain."""
        return cls(grain.address, grain.time_ms, grain.fields)

    @classmethod
    def seen(cls, storage: Storage, grain: Grain) -> "Observation":
        """For this package: corrected. One that is discarded or out of range has no value."""
        return cls.of(storage.lens().shown(grain, even_empty=True) or grain)

    @property
    def sensor(self) -> str:
        """Its sensor's id."""
        return text_in(self.fields, "observer_id") or ""

    @property
    def device(self) -> str | None:
        """Its device's name, or None for the host."""
        return text_in(context_of(self.fields), "gw:device")

    @property
    def unit(self) -> str:
        """Its unit, or an empty text."""
        return text_in(context_of(self.fields), "unit") or ""

    @property
    def is_dated(self) -> bool:
        """Whether its time is known."""
        return context_of(self.fields).get("gw:clock") != "unknown"

    @property
    def value(self) -> Any:
        """A number or a text; for a sensor with channels, a dict of them."""
        values = {name: _number_or_text(text) for name, text in self.texts().items()}
        return values.get("", values or None)

    @property
    def content(self) -> list[dict[str, Any]]:
        """References only. Nothing is read until one is opened."""
        return list_in(self.fields, "content_refs")

    def texts(self) -> dict[str, Any]:
        """Return its values as stored, by channel.

        The channel "" stands for the grain's `object`.
        """
        own = {"": self.fields["object"]} if "object" in self.fields else {}
        context = context_of(self.fields).items()
        return own | {k: v for k, v in context if k not in ("", "unit") and k[:3] != "gw:"}

    def __str__(self) -> str:
        texts = self.texts()
        channels = " ".join(f"{name}={text}" for name, text in texts.items())
        held = " ".join(str(reference.get("modality")) for reference in self.content)
        place = f" on {self.device}" if self.device else ""
        return f"{self.sensor}{place}: {texts.get('', channels or held)} {self.unit}".strip()


def _number_or_text(text: object) -> object:
    number = exact(text)
    return text if number is None or _CODE.fullmatch(str(text)) else float(number)


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float | Decimal) and (number := exact(value)) is not None:
        return f"{number:f}"
    raise GrainwireError(f"a value is a finite number or text, not {brief(value)}")


def captured(storage: Storage, group: str, since_ms: int | None) -> list[Observation]:
    wanted = Filter(
        type="observation", sync_group=checked_text("a sync group", group), since_ms=since_ms
    )
    return [Observation.seen(storage, grain) for grain in grains(storage, wanted)]


def observe(
    log: Logbook, sensor: str, value: object, unit: str | None, more: Mapping[str, Any]
) -> Observation:
    value = plain(value)
    channels = value if isinstance(value, Mapping) else {}
    if any(name in ("", "unit") or str(name).startswith("gw:") for name in channels):
        raise GrainwireError("a channel's name cannot be empty or 'unit', or start with gw:")
    for digest in digests_in(more):
        if log.storage.content.size(digest) is None:
            raise NotFoundError(f"the content {SCHEME}{digest} is not in this store: put it again")
    context = {name: _as_text(one) for name, one in channels.items()}
    fields = {
        "type": "observation",
        "observer_id": checked_text("a sensor's name", sensor),
        "subject": sensor,
        "relation": "mg:perceives",
        "object": None if value is None or value is channels else _as_text(value),
        "context": context
        | {HOST: log.storage.keys.gateway_did}
        | ({"unit": unit} if unit else {}),
        "source_type": "sensor",
        "importance": 0.3,
    }
    return Observation.of(log.write(fields | {k: v for k, v in more.items() if v is not None}))


def fusing(storage: Storage, sources: Iterable[object]) -> dict[str, Any]:
    """The fields by which a fused observation names its sources. It is as old as the oldest."""
    found = list(filter(None, (load(storage, resolve(storage, source)) for source in sources)))
    if not found:
        raise GrainwireError("a fused observation needs at least one source")
    if not all(Observation.of(grain).is_dated for grain in found):
        raise GrainwireError("a reading whose time is unknown cannot be fused")
    addresses = list(dict.fromkeys(grain.address for grain in found))
    groups = {text_in(grain.fields, "sync_group") for grain in found}
    return {
        "derived_from": addresses,
        "provenance_chain": provenance("sensor_fusion", *addresses),
        "sync_group": groups.pop() if len(groups) == 1 else None,
        "source_type": "agent_inferred",
        "valid_from": min(measured_ms(Observation.of(grain)) for grain in found),
    }


def measured_ms(observation: Observation) -> int:
    """Fusing old readings does not make them new."""
    start = observation.fields.get("valid_from")
    is_fused = type(start) is int and "derived_from" in observation.fields
    return min(start, observation.time_ms) if is_fused and start else observation.time_ms
