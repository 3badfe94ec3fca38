"""The memory's grains. `store/memory/entries.py` reads them back as entries.

They are in the namespace `gw:memory`, with the store's DID as their author. None has
`embedding_refs`, since a grain is committed before a model is called, and outlives it.

- An observation is an Observation, with its text in `object`, its layer in `observer_type` and its
  episode in `session_id`.
- An episode is an Event when it starts, and another, derived from that, when it ends.
- A gist is a Fact, `gw:summarizes`, derived from its sources. It holds its highlights, and each
  source's place, time and layer.
- An entity is a Fact, `mg:knows`, for each batch of sightings, derived from those.
- A transform or a mount is a Fact, `gw:transform` or `gw:mount`, derived from the one that it
  corrects.
- Poses are a Fact, `gw:poses`, with up to 256 rows of eight little-endian doubles.
- An edge is a Fact, `gw:edge`, for `cooccurs_with` and for a program's own.

In `context`, `gw:memory` is the version of this layout. A grain with a newer one is kept, and left
out of the memory with a warning. `gw:at` has the position, `gw:time` the exact time and `gw:detail`
the metadata. `gw:nonce` makes equal things seen at one moment two.
"""

import itertools
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from ..oms.grain import Grain, encode, made, parents, read_trusted
from ..store.memory.entries import (
    ENTITY,
    EPISODE,
    GIST,
    NAMESPACE,
    OBSERVATION,
    VERSION,
    Entry,
    entries_of,
)
from ..store.memory.index import Point

_RELATIONS = {GIST: "gw:summarizes", ENTITY: "mg:knows"}


class Records:
    def __init__(self, author: str) -> None:
        self._author = author
        # Equal things seen at one moment are still two.
        self._nonces = itertools.count(secrets.randbits(62))

    def observation(
        self,
        text: str,
        place: tuple[str, Point] | None,
        time: float,
        layer: str,
        source_type: str,
        confidence: float,
        detail: str | None,
        episode: str | None,
    ) -> Grain:
        """From values that `checks` has passed. The context's keys are put in sorted."""
        context: dict[str, Any] = {"gw:at": list(place[1])} if place else {}
        if detail:
            context["gw:detail"] = detail
        context |= {"gw:memory": VERSION, "gw:nonce": next(self._nonces), "gw:time": time}
        fields = {
            "type": "observation",
            "namespace": NAMESPACE,
            "author_did": self._author,
            "observer_id": "memory",
            "observer_type": layer,
            "source_type": source_type,
            "object": text,
            "confidence": confidence,
            "created_at": round(time * 1000),
            "context": context,
        }
        if place:
            fields["frame_id"] = place[0]
        if episode:
            fields["session_id"] = episode
        return made(fields)

    def grain(self, entry: Entry, sources: Sequence[str] = (), /, **more: Any) -> Grain:
        """The grain of any other entry. `more` goes into its context."""
        context = {
            "memory": VERSION,
            "kind": entry.kind,
            "nonce": next(self._nonces),
            "time": entry.time,
            "until": entry.until if entry.until != entry.time else None,
            "at": entry.point if entry.frame else None,
            "radius": entry.radius or None,
            "layer": entry.layer,
            "label": entry.label,
            "count": entry.size,
            "detail": entry.detail,
            "first": entry.key if entry.kind in (ENTITY, EPISODE) else None,
            "revision": entry.revision or None,
        }
        fields: dict[str, Any] = {
            "namespace": NAMESPACE,
            "author_did": self._author,
            "created_at": round(entry.until * 1000),
            "confidence": entry.confidence,
            "source_type": "consolidated" if entry.kind == GIST else "agent_inferred",
            "consolidation_level": 1 if entry.kind == GIST else None,
            "derived_from": list(sources) or None,
            "frame_id": entry.frame,
            "session_id": entry.episode,
            "context": {f"gw:{name}": value for name, value in (context | more).items()},
        }
        if entry.kind == EPISODE:
            fields |= {"type": "event", "content": entry.text}
        else:
            relation = _RELATIONS.get(entry.kind, f"gw:{entry.kind}")
            fields |= {
                "type": "fact",
                "subject": "memory",
                "relation": relation,
                "object": entry.text,
            }
        return read_trusted(encode(fields))


def trace_of(observation: Entry) -> list[Any]:
    """What a gist keeps of each of its sources, beside the address."""
    return [observation.time, *observation.point, observation.layer, observation.label]


def traces_in(grain: Grain) -> Iterator[Entry]:
    """A gist's sources, as they are once archived."""
    for gist in entries_of(grain)[:1]:
        traces = grain.fields["context"].get("gw:sources", ()) if gist.kind == GIST else ()
        for address, (time, *rest) in zip(parents(grain.fields), traces, strict=False):
            x, y, z, layer, label = rest
            place = (gist.frame, x, y, z, 0.0)
            yield Entry(address, OBSERVATION, "", time, time, *place, layer, label, gist.episode)
