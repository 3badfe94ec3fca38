"""A memory opened in a process of its own: the time that takes, and the RAM that it then needs."""

import multiprocessing
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from .answers import latencies
from .contender import Contender
from .warehouse import QUERIES, Patrols, PooledEmbedder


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
    """Imports are not counted, and the files are in the system's cache."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure, (contender.package, contender.folder.parent, size))
