"""The memory's node objects, where eMEM keeps them. This module is public."""

from .memory.nodes import (
    Edge,
    EdgeType,
    EntityNode,
    EpisodeNode,
    EpisodeStatus,
    GistNode,
    ObservationNode,
    Tier,
)

__all__ = [
    "Edge",
    "EdgeType",
    "EntityNode",
    "EpisodeNode",
    "EpisodeStatus",
    "GistNode",
    "ObservationNode",
    "Tier",
]
