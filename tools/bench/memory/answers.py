"""How quickly and how completely an open memory answers."""

import time
from statistics import fmean, median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .contender import tool_calls
from .warehouse import EPISODE, LAYERS, QUERIES, Patrols, PooledEmbedder

_RECALL_QUERIES = 40
_TIE = 1e-5  # a cosine this near the tenth best is as good


def latencies(memories: list[Any], patrols: Patrols) -> dict[str, list[float]]:
    """Each memory's median seconds for each kind of call, text included. They take turns."""
    medians = {}
    for kind, calls in tool_calls(patrols).items():
        seconds: list[list[float]] = [[] for _ in memories]
        for first in range(0, len(calls), 10):
            for memory, taken in zip(memories, seconds, strict=True):
                for tool, arguments in calls[first : first + 10]:
                    started = time.perf_counter()
                    text = memory.dispatch_tool_call(tool, dict(arguments))
                    taken.append(time.perf_counter() - started)
                    if not text.startswith(("1. ", "No ")):
                        raise RuntimeError(f"{tool} {arguments} answered: {text}")
        medians[kind] = [median(taken) for taken in seconds]
    return medians


def _filters(patrols: Patrols, turn: int) -> dict[str, tuple[dict[str, Any], NDArray[np.bool_]]]:
    """Each filter's keywords, and the observations that pass it."""
    number = turn * patrols.size // _RECALL_QUERIES
    centre, episode = patrols.positions[number], number // EPISODE
    distances = np.linalg.norm(patrols.positions - centre, axis=1)
    near = {"spatial_center": centre, "spatial_radius": 5.0}, distances <= 5
    wide = {"spatial_center": centre, "spatial_radius": 30.0}, distances <= 30
    common, rare = (({"layer": LAYERS[n]}, patrols.layers == n) for n in (1, 3))
    recent, hours = (
        ({"time_range": (since, patrols.now + 1)}, patrols.times >= since)
        for since in (patrols.now - 600.1, patrols.now - 6 * 3600.1)
    )
    return {
        "no filter": ({}, np.ones(patrols.size, dtype=bool)),
        "a layer of 30%": common,
        "a layer of 1%": rare,
        "the last 10 minutes": recent,
        "within 5 m": near,
        "one episode": ({"episode_id": episode}, np.arange(patrols.size) // EPISODE == episode),
        "layer, 30 m and 6 hours": (common[0] | wide[0] | hours[0], common[1] & wide[1] & hours[1]),
    }


def recalls(
    memory: Any, episodes: list[str], patrols: Patrols, embedder: PooledEmbedder
) -> dict[str, float]:
    """Under each filter, the share of the ten nearest vectors that a search by vector finds."""
    shares: dict[str, list[float]] = {}
    for turn, query in enumerate(QUERIES[:_RECALL_QUERIES]):
        exact, vector = patrols.similarities(embedder, query), embedder.embed([query])[0]
        for name, (keywords, passes) in _filters(patrols, turn).items():
            if "episode_id" in keywords:
                keywords = {"episode_id": episodes[keywords["episode_id"]]}
            if wanted := min(10, int(passes.sum())):
                tenth = np.partition(exact[passes], -wanted)[-wanted]
                nodes = memory.store.semantic_search_by_vector(vector, n_results=10, **keywords)
                found = {patrols.number_at(node.timestamp) for node in nodes[:10]}
                right = sum(bool(passes[n] and exact[n] >= tenth - _TIE) for n in found)
                shares.setdefault(name, []).append(right / wanted)
    return {name: fmean(found) for name, found in shares.items()}
