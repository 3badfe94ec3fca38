"""One configuration of a memory under test: its package, models and ablation."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from grainwire import GrainwireError
from grainwire.embeddings import EmbeddingProvider
from grainwire.memory.models.served import ChatClient

_SPATIAL = ("spatial_query", "locate", "recall")


class Ablation(NamedTuple):
    name: str
    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    consolidates: bool = True
    has_layers: bool = True

    def allows(self, tool: str) -> bool:
        return tool in self.only if self.only else tool not in self.without

    def layer(self, name: str) -> str:
        return name if self.has_layers else "default"


ABLATIONS = {
    ablation.name: ablation
    for ablation in (
        Ablation("full"),
        Ablation("vector_only", only=("semantic_search",)),
        Ablation("no_spatial", without=_SPATIAL),
        Ablation("no_consolidation", consolidates=False),
        Ablation("flat_layer", has_layers=False),
    )
}


class Clock:
    """The time in the recording or the simulation, which the memory takes for now."""

    now = 0.0

    def __call__(self) -> float:
        return self.now


@dataclass(frozen=True)
class Trial:
    package: str = "grainwire"  # or emem, which has the same interface
    ablation: Ablation = ABLATIONS["full"]
    embedder: EmbeddingProvider | None = None
    llm: ChatClient | None = None  # the agent
    writer: ChatClient | None = None  # of gists and entities
    archives: bool = False
    most_steps: int = 4

    @contextlib.contextmanager
    def memory(self, clock: Clock, path: Path | None = None) -> Iterator[Any]:
        try:
            make = import_module(self.package).SpatioTemporalMemory
        except ImportError as error:
            raise GrainwireError(f"{error}: pip install {self.package}") from None
        models = {"embedding_provider": self.embedder, "llm_client": self.writer}
        with tempfile.TemporaryDirectory() as scratch:
            place = str(path or Path(scratch, "memory.db"))
            with make(db_path=place, get_current_time=clock, **models) as memory:
                yield memory

    def end_episode(self, memory: Any) -> None:
        memory.end_episode(consolidate=self.ablation.consolidates)
        if self.archives and self.ablation.consolidates:
            memory.maintenance()
