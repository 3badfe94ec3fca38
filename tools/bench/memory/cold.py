"""A memory opened in a process of its own: the time that takes, and the RAM that it then needs."""

import multiprocessing
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

from .answers import latencies
from .contender import Contender
from .warehouse import QUERIES, Patrols, PooledEmbedder

Result = TypeVar("Result")


class Cold(NamedTuple):
    opening: float
    first_search: float  # from the same start, since a memory may put work off until then
    resident: int  # bytes more than before it was opened, after every kind of query


def _measure(package: str, folder: Path, size: int) -> Cold:
    contender, patrols = Contender(package, folder, PooledEmbedder(folder)), Patrols(size)
    before, started = psutil.Process().memory_info().rss, time.perf_counter()
    memory = contender.open(patrols)
    opening = time.perf_counter() - started
    memory.semantic_search(QUERIES[0])
    first_search = time.perf_counter() - started
    latencies([memory], patrols)
    resident = psutil.Process().memory_info().rss - before
    memory.close()
    return Cold(opening, first_search, resident)


def cold(contender: Contender, size: int) -> Cold:
    """Imports are not counted, and the files are in the system's cache.

    An earlier process has searched our memory, and so its index is kept, as eMEM's is.
    """
    if contender.package == "grainwire":
        searches(contender, size)
    return _apart(_measure, contender.package, contender.folder.parent, size)


def _search(folder: Path, size: int, has_faiss: bool) -> list[float]:
    if not has_faiss:
        sys.modules["faiss"] = None  # type: ignore[assignment]
    contender, patrols = Contender("grainwire", folder, PooledEmbedder(folder)), Patrols(size)
    moments = [time.perf_counter()]
    with contender.open(patrols) as memory:
        for query in QUERIES:
            memory.semantic_search(query)
            moments.append(time.perf_counter())
    return [end - start for start, end in pairwise(moments)]


def searches(contender: Contender, size: int, has_faiss: bool = True) -> list[float]:
    """The seconds of each of a new process's first searches. The first includes the opening."""
    return _apart(_search, contender.folder.parent, size, has_faiss)


def _apart(function: Callable[..., Result], *arguments: object) -> Result:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)
