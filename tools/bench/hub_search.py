"""The hub's search by meaning with pgvector's index, beside scoring every entry."""

import argparse
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean, median
from unittest.mock import patch

import programs
from grainwire import SpatioTemporalMemory, SpatioTemporalMemoryConfig
from grainwire.memory.questions import search_words
from grainwire.store.memory.index import UP, Area, Match, MemoryIndex, Query, Wanted
from grainwire.store.opening import open_hub
from grainwire.store.postgres.memory import shortlist
from postgres import Postgres

from . import Figure, report
from .hub_views import _sync, _vacuum
from .memory.answers import recalls
from .memory.contender import Contender, fill
from .memory.warehouse import LAYERS, MOST, QUERIES, Patrols, PooledEmbedder

_SECONDS, _RECALL = 0.05, 0.99
_ASKED, _ASKED_EXACTLY = 40, 10
_BATCH = 1000


def _filters(patrols: Patrols) -> dict[str, Wanted]:
    return {
        "no filter": Wanted(),
        "a layer of 30%": Wanted(layer=LAYERS[1]),
        "a layer of 9%": Wanted(layer=LAYERS[2]),
        "a layer of 1%": Wanted(layer=LAYERS[3]),
        "the last 6 hours": Wanted(after=patrols.now - 6 * 3600),
        "the last hour": Wanted(after=patrols.now - 3600),
        "within 5 m": Wanted(near=(Area("map", (50, 30, 0), 5, UP),)),
    }


def _timed(
    index: MemoryIndex, queries: list[Query], wanted: Wanted
) -> tuple[float, list[list[Match]]]:
    seconds, found = [], []
    for query in queries:
        started = time.perf_counter()
        found.append(index.ranked(query, wanted, 10))
        seconds.append(time.perf_counter() - started)
    return median(seconds), found


def _searches(url: str, patrols: Patrols, embedder: PooledEmbedder) -> Iterator[Figure]:
    weight = SpatioTemporalMemoryConfig().text_weight
    queries = [Query(search_words(q), embedder.embed([q])[0], weight) for q in QUERIES[:_ASKED]]
    with open_hub(url) as hub:
        index = hub.memory_index()
        first, _ = _timed(index, queries[:10], Wanted())
        yield Figure("A process's first ten, which count their words", f"{1000 * first:.0f} ms")
        for name, wanted in _filters(patrols).items():
            ours, found = _timed(index, queries, wanted)
            with patch.object(shortlist, "_MOST_LISTED", 0):
                plain, best = _timed(index, queries[:_ASKED_EXACTLY], wanted)
            pairs = zip(found, best, strict=False)
            recall = fmean(match in some for some, every in pairs for match in every)
            value = (
                f"{1000 * ours:.0f} ms beside {1000 * plain:.0f}: {plain / ours:.1f} times,"
                f" with {recall:.3f} of the same ten"
            )
            target, met = f"{1000 * _SECONDS:.0f} ms, {_RECALL}", ours <= _SECONDS
            yield Figure(f"By words and meaning, {name}", value, target, met and recall >= _RECALL)


def measure(options: argparse.Namespace, scratch: Path) -> Iterator[Figure]:
    folder = options.keep or scratch
    folder.mkdir(parents=True, exist_ok=True)
    embedder, patrols = PooledEmbedder(folder), Patrols(options.size)
    robot = Contender("grainwire", folder, embedder, _BATCH)
    if robot.filled["size"] > options.size:
        raise SystemExit(f"{robot.folder} already holds more; remove it")
    fill([robot], patrols)
    with ExitStack() as stack:
        url = options.hub
        if not url:
            server = stack.enter_context(Postgres(programs.require("postgres")))
            url = server.new_database()
            rate = options.size / _sync(robot.folder / "memory.db", url)
            yield Figure(f"Sending {options.size:,}", f"{rate:,.0f} a second")
            started = time.perf_counter()
            with open_hub(url) as hub:
                hub.index_vectors()
            yield Figure("Indexing them, as the owner", f"{time.perf_counter() - started:.0f} s")
            _vacuum(url)
        yield from _searches(url, patrols, embedder)
        with SpatioTemporalMemory(url) as memory:
            for name, share in recalls(memory, robot.filled["episodes"], patrols, embedder).items():
                what = f"Recall@10 by meaning alone, {name}"
                yield Figure(what, f"{share:.3f}", str(_RECALL), share >= _RECALL)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench hub_search", description=__doc__)
    add = parser.add_argument
    add("--size", type=int, default=200_000, help="observations")
    add("--keep", metavar="DIR", type=Path, help="keep the robot's memory here, and reuse it")
    add("--hub", metavar="URL", help="a hub to which that memory has been sent already")
    options = parser.parse_args()
    if not 100 <= options.size <= MOST:
        parser.error(f"--size is from 100 to {MOST}")
    return report(partial(measure, options))
