"""One package's memory of the patrols, in a folder. Both are driven by the same calls."""

import json
import shutil
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from grainwire.embeddings import EmbeddingProvider

from .warehouse import EPISODE, LAYERS, QUERIES, Patrols

_TURN = 1000  # adds before the other package has its turn


class Contender:
    def __init__(
        self, package: str, folder: Path, embedder: EmbeddingProvider, batch: int | None = None
    ) -> None:
        self._settings = {"flush_batch_size": batch, "working_memory_size": batch} if batch else {}
        self.package = package
        self.folder = folder / package
        self._module = import_module(package)
        self._classes = self._module.SpatioTemporalMemory, self._module.SpatioTemporalMemoryConfig
        self._embedder = embedder
        self._note = self.folder / "filled.json"
        self.filled: dict[str, Any] = {"size": 0, "seconds": 0.0, "cpu": 0.0, "episodes": []}
        if self._note.exists():
            self.filled = json.loads(self._note.read_text())

    def open(self, patrols: Patrols) -> Any:
        """With default settings, but for room in eMEM's index and any batch size."""
        memory, settings = self._classes
        config = settings(
            db_path=str(self.folder / "memory.db"),
            hnsw_path=str(self.folder / "memory.hnsw.bin"),
            hnsw_max_elements=max(100_000, patrols.size),
            **self._settings,
        )
        now = patrols.now
        return memory(
            config=config, embedding_provider=self._embedder, get_current_time=lambda: now
        )

    def begin(self, patrols: Patrols) -> None:
        if not self.filled["size"]:
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(parents=True)
        self._note.unlink(missing_ok=True)  # so that a fill that is cut short starts again
        self._memory = self.open(patrols)

    def add(self, first: int, observations: list[dict[str, Any]]) -> None:
        for number, observation in enumerate(observations, first):
            if number % EPISODE == 0:
                if self._memory.active_episode_id:
                    self._memory.end_episode(consolidate=False)
                self.filled["episodes"].append(self._memory.start_episode(f"patrol {number}"))
            self._memory.add(**observation)
        # Ours embeds on a thread, whose work must not fall into eMEM's turn. eMEM is spared the
        # call, which would write its whole index.
        if observations and self.package != "emem":
            self._memory.save()

    def timed(self, work: Callable[..., None], *arguments: Any) -> None:
        wall, cpu = time.perf_counter(), time.process_time()
        work(*arguments)
        self.filled["seconds"] += time.perf_counter() - wall
        self.filled["cpu"] += time.process_time() - cpu

    def finish(self, size: int) -> None:
        self.timed(self._memory.close)
        del self._memory
        self.filled["size"] = size
        self._note.write_text(json.dumps(self.filled))

    def disk_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())


def fill(contenders: list[Contender], patrols: Patrols) -> None:
    """By turns, so that both meet the same load. Those that are already full sit out."""
    waiting = [c for c in contenders if c.filled["size"] < patrols.size]
    for contender in waiting:
        contender.begin(patrols)
    for first in range(min(c.filled["size"] for c in contenders), patrols.size, _TURN):
        numbers = range(first, min(first + _TURN, patrols.size))
        observations = [patrols.observation(number) for number in numbers]
        for contender in waiting:
            done = max(0, contender.filled["size"] - first)
            contender.timed(contender.add, first + done, observations[done:])
    for contender in waiting:
        contender.finish(patrols.size)


def tool_calls(patrols: Patrols) -> dict[str, list[tuple[str, dict[str, Any]]]]:
    """A hundred calls of each kind, none the same as another."""
    places = patrols.positions[:: max(1, patrols.size // len(QUERIES))][: len(QUERIES)].tolist()
    near = [{"near_x": x, "near_y": y, "spatial_radius": 5.0} for x, y, _ in places]
    spans = [{"layer": LAYERS[n % 4], "last_n_minutes": 10 + n} for n in range(len(QUERIES))]
    return {
        "spatial": [("spatial_query", {"x": x, "y": y, "radius": 3.0}) for x, y, _ in places],
        "layered temporal": [("temporal_query", span) for span in spans],
        "semantic": [("semantic_search", {"query": query}) for query in QUERIES],
        "semantic within 5 m": [
            ("semantic_search", {"query": query, **where})
            for query, where in zip(QUERIES, near, strict=False)
        ],
    }
