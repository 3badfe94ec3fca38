"""The gateway that turns boards' readings into a memory of OMS grains.

The public interface is the names here, and the modules `config`, `consolidation`, `embeddings` and
`types`, which mirror eMEM's. Every other submodule is private.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .exchange.as_arrow import to_arrow, to_pandas
    from .memory.config import SpatioTemporalMemoryConfig
    from .memory.graph import MemoryStore
    from .memory.memory import SpatioTemporalMemory
    from .memory.models.language import LLMClient, ModelError
    from .memory.nodes import Edge, EdgeType, EntityNode, EpisodeNode, GistNode, ObservationNode
    from .mission.goal import Goal
    from .mission.robot import Robot
    from .mission.step import Step
    from .oms.did import SigningKey
    from .oms.disclosure import disclose, reveals
    from .oms.errors import CommandError, GrainError, GrainwireError
    from .oms.grain import address, decode, encode
    from .oms.protection import approve
    from .store.api import Store

__all__ = [
    "CommandError",
    "Edge",
    "EdgeType",
    "EntityNode",
    "EpisodeNode",
    "GistNode",
    "Goal",
    "GrainError",
    "GrainwireError",
    "LLMClient",
    "MemoryStore",
    "ModelError",
    "ObservationNode",
    "Robot",
    "SigningKey",
    "SpatioTemporalMemory",
    "SpatioTemporalMemoryConfig",
    "Step",
    "Store",
    "address",
    "approve",
    "decode",
    "disclose",
    "encode",
    "reveals",
    "to_arrow",
    "to_pandas",
]

# Loaded on first use, so that the command starts quickly.
_NAMES = {
    ".exchange.as_arrow": "to_arrow to_pandas",
    ".memory.config": "SpatioTemporalMemoryConfig",
    ".memory.graph": "MemoryStore",
    ".memory.memory": "SpatioTemporalMemory",
    ".memory.models.language": "LLMClient ModelError",
    ".memory.nodes": "ObservationNode EpisodeNode GistNode EntityNode Edge EdgeType",
    ".mission.goal": "Goal",
    ".mission.robot": "Robot",
    ".mission.step": "Step",
    ".oms.did": "SigningKey",
    ".oms.disclosure": "disclose reveals",
    ".oms.errors": "CommandError GrainError GrainwireError",
    ".oms.grain": "address decode encode",
    ".oms.protection": "approve",
    ".store.api": "Store",
    "grainlet": "__version__",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'grainwire' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
