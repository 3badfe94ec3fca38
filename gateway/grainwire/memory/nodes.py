"""The objects that `mem.store` returns. Their fields are eMEM's, with a frame added."""

import math
import uuid
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..store.memory.entries import DEFAULT_FRAME, Entry
from .details import detail_of

Array = NDArray[Any]


class EdgeType(str, Enum):
    """The kinds of `Edge`."""

    BELONGS_TO = "belongs_to"  # from an observation to its episode
    FOLLOWS = "follows"  # from an episode to the one before it under the same parent
    SUBTASK_OF = "subtask_of"  # from an episode to its parent
    SUMMARIZES = "summarizes"  # from a gist to a source
    OBSERVED_IN = "observed_in"  # from an entity to an observation
    COOCCURS_WITH = "cooccurs_with"  # between entities seen together


class Tier(str, Enum):
    """How far an observation has come.

    It is `working` in the buffer, `short_term` once committed, `long_term` once a gist names it as
    a source, and `archived` once `maintenance` has removed its grain.
    """

    WORKING = "working"
    SHORT_TERM = "short_term"
    LONG_TERM = "long_term"
    ARCHIVED = "archived"


class EpisodeStatus(str, Enum):
    """How an episode stands."""

    ACTIVE = "active"
    COMPLETED = "completed"
    ABANDONED = "abandoned"


def _unstored() -> str:
    return uuid.uuid4().hex


@dataclass
class ObservationNode:
    """One thing that the robot saw.

    Where the place is unknown, `frame` is None and the coordinates are NaN.
    """

    text: str
    coordinates: Array
    timestamp: float
    layer_name: str = "default"
    source_type: str = "manual"
    confidence: float = 1.0
    episode_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    tier: str = "short_term"
    id: str = field(default_factory=_unstored)
    embedding: Array | None = None
    frame: str | None = DEFAULT_FRAME


@dataclass
class EpisodeNode:
    """One task of the robot. Its `gist` is its summary."""

    name: str
    start_time: float
    end_time: float | None = None
    status: str = "active"
    gist: str = ""
    gist_embedding: Array | None = None
    parent_episode_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=_unstored)


@dataclass
class GistNode:
    """A summary of observations in one area."""

    text: str
    center_position: Array
    radius: float
    time_start: float
    time_end: float
    source_observation_count: int
    source_observation_ids: list[str]
    layer_name: str | None = None
    episode_id: str | None = None
    id: str = field(default_factory=_unstored)
    embedding: Array | None = None
    frame: str | None = DEFAULT_FRAME


@dataclass
class EntityNode:
    """An object, person or landmark."""

    name: str
    coordinates: Array
    last_seen: float
    first_seen: float
    observation_count: int = 1
    confidence: float = 1.0
    entity_type: str | None = None
    layer_name: str = "default"
    metadata: dict[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=_unstored)
    embedding: Array | None = None
    frame: str | None = DEFAULT_FRAME


@dataclass
class Edge:
    """A link between two nodes."""

    source_id: str
    target_id: str
    edge_type: EdgeType
    metadata: dict[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=_unstored)


def _position(entry: Entry) -> Array:
    return np.array(entry.point if entry.frame else [math.nan] * 3)


def observation_node(entry: Entry, tier: Tier) -> ObservationNode:
    return ObservationNode(
        entry.text,
        _position(entry),
        entry.time,
        entry.layer or "default",
        entry.label or "manual",
        entry.confidence,
        entry.episode,
        detail_of(entry),
        tier.value,
        entry.address,
        frame=entry.frame,
    )


def episode_node(entry: Entry) -> EpisodeNode:
    detail = detail_of(entry)
    return EpisodeNode(
        entry.text,
        entry.time,
        detail.get("end"),
        entry.label or "active",
        detail.get("gist", ""),
        parent_episode_id=entry.episode,
        metadata=detail.get("metadata", {}),
        id=entry.id,
    )


def gist_node(entry: Entry, sources: list[str]) -> GistNode:
    return GistNode(
        entry.text,
        _position(entry),
        entry.radius,
        entry.time,
        entry.until,
        entry.size,
        sources,
        entry.layer,
        entry.episode,
        entry.address,
        frame=entry.frame,
    )


def entity_node(entry: Entry) -> EntityNode:
    seen = (_position(entry), entry.until, entry.time, entry.size, entry.confidence)
    known = (entry.label, entry.layer or "default", detail_of(entry), entry.id)
    return EntityNode(entry.text, *seen, *known, frame=entry.frame)
