"""Listing and adopting the devices that announce themselves. Any process may call these."""

import os
import re
import unicodedata
from dataclasses import replace
from typing import Any, NamedTuple

from ..ingest.foreign.discovery import DEFAULT_PREFIX, Announced
from ..ingest.foreign.messages import MAX_SENSORS
from ..ingest.foreign.source import TOPIC, Entity, Source, source_of
from ..links.topics import check_filter, hears
from ..oms.errors import GrainwireError, NotFoundError, brief
from ..store.devices import Device
from ..store.sqlite.folder import DataFolder
from ..times import now_ms
from .control import asking, requesting

LONGEST_S = 10  # for a broker to give every announcement that it has retained


class Candidate(NamedTuple):
    announced: Announced
    adopted_as: Device | None

    def as_fields(self) -> dict[str, Any]:
        one = self.announced
        sensors = [
            {"name": e.name, "type": e.type, "unit": e.unit, "kind": e.kind, "topic": e.topic}
            for e in one.entities
        ]
        named = {"id": one.id, "name": one.name, "model": one.model}
        adopted = {"adopted_as": self.adopted_as and self.adopted_as.name}
        return {**named, **adopted, "sensors": sensors, "left_out": one.left_out}


def candidates(folder: DataFolder, prefix: str = DEFAULT_PREFIX) -> list[Candidate]:
    """What the running gateway has heard announced."""
    check_filter(prefix)
    if re.search("[+#]", prefix):
        raise GrainwireError("a discovery prefix has no + or #")
    with requesting(folder.path, {"announced": prefix.rstrip("/")}, LONGEST_S) as answer:
        if "answer" not in answer:
            raise GrainwireError(answer.get("error", "the running gateway is too old: restart it"))
    active = ((d, source_of(d)) for d in folder.devices.all() if d.revoked_ms is None)
    adopted = {source.announced: device for device, source in active if source and source.announced}
    found = []
    for one in map(Announced._make, answer["answer"]):
        entities = [Entity._make(entity) for entity in one.entities]
        found.append(Candidate(one._replace(entities=entities), adopted.get(one.id)))
    return found


def choose(found: list[Candidate], id_or_name: str) -> Candidate:
    fitting = [one for one in found if one.announced.id == id_or_name] or [
        one for one in found if id_or_name in (one.announced.name, name_for(one.announced))
    ]
    if not fitting:
        raise NotFoundError(
            f"no device has announced itself as {brief(id_or_name)}:"
            " `grainwire device discover` lists those that have"
        )
    if len(fitting) > 1:
        ids = ", ".join(one.announced.id for one in fitting)
        raise GrainwireError(f"several have announced themselves as {brief(id_or_name)}: {ids}")
    return fitting[0]


def name_for(announced: Announced) -> str:
    """Its own, as far as a device's name can have it."""
    for text in (announced.name, announced.id):
        plain = unicodedata.normalize("NFKD", text.lower()).encode("ascii", "ignore").decode()
        if name := re.sub(r"[^a-z0-9._]+", "-", plain).strip("-._")[:64]:
            return name
    return "device"


def adopt(folder: DataFolder, chosen: Candidate, name: str | None = None, **facts: Any) -> Device:
    """`facts` are fields of `Device`, such as its place. Adopting it again renews its sensors.

    A device that was added by its topics, and is named here, takes the announced sensors.
    """
    announced = chosen.announced
    if not 0 < len(announced.entities) <= MAX_SENSORS:
        raise GrainwireError(
            f"{brief(announced.name)} has {len(announced.entities)} sensors that can be read, and a"
            f" device has 1 to {MAX_SENSORS}: use `grainwire device add NAME --topic FILTER`"
        )
    name = name or (chosen.adopted_as.name if chosen.adopted_as else name_for(announced))
    if chosen.adopted_as and chosen.adopted_as.name != name:
        raise GrainwireError(f"it is adopted already, as {chosen.adopted_as.name}")
    with folder.database.transaction():
        known = folder.devices.find(name)
        source = _source_so_far(folder, known, announced)
        earlier = {entity.topic for entity in source.entities}
        source = source._replace(topics=tuple(t for t in source.topics if t not in earlier))
        more = {entity.topic for entity in announced.entities if not hears(source, entity.topic)}
        source = source._replace(
            topics=(*source.topics, *sorted(more)),
            announced=announced.id,
            entities=tuple(announced.entities),
        )
        device = known or Device(os.urandom(8), name, None, enrolled_ms=now_ms())
        device = replace(device, link=source.link, **facts)
        (folder.devices.update if known else folder.devices.add)(device)
    return device


def listen_for(folder: DataFolder, device: Device) -> str | None:
    """A running gateway listens for it from now on. Gives the reason if it cannot."""
    with asking(folder.path, catch_up="now") as state:
        why: str | None = (state or {}).get("unheard", {}).get(device.name)
        return why


def _source_so_far(folder: DataFolder, known: Device | None, announced: Announced) -> Source:
    """One device's announcement must not take over another."""
    if known is None:
        return Source(TOPIC, bridge=announced.announcer)
    source = source_of(known) or Source("")
    is_heard = any(hears(source, entity.topic) for entity in announced.entities)
    if not (source.announced == announced.id if source.announced else is_heard):
        raise GrainwireError(f"another device is named {known.name}: give this one another name")
    if source.bridge and not folder.devices.is_active(bytes.fromhex(source.bridge)):
        return source._replace(bridge=announced.announcer)
    if announced.announcer not in ("", source.bridge, known.id.hex()):
        raise GrainwireError(f"this was announced with another login than that of {known.name}")
    return source
