"""The robot's side of the store: its map, its goals and traces, and the tools for models.

What they need is loaded on first use, since the tools and a search bring numpy.
"""

import threading
import time
from typing import TYPE_CHECKING

from ...oms.errors import NotFoundError, brief
from ...store.database import StoreError
from ...store.storage import Storage
from .gate import NEEDS_TOKEN
from .operation import (
    ADDRESS,
    API,
    JSON,
    SINCE,
    UNTIL,
    Call,
    Json,
    Operation,
    Refusal,
    count,
    keep_few_pages,
    text,
)

if TYPE_CHECKING:
    from ...memory.models.embeddings import EmbeddingProvider
    from ..catalogue import Catalogue


class _Memory:
    """Opens no more than is asked for: a model is large, and a writer needs the token."""

    def __init__(self, place: str) -> None:
        self._place = place
        self._lock = threading.Lock()
        self._open: dict[tuple[bool, bool], Catalogue] = {}
        self._embedder: EmbeddingProvider | None = None
        self._has_searched = False

    def map(self, call: Call) -> Json:
        since, until, search, frame, limit = (
            call.given[name] for name in ("since", "until", "search", "frame", "limit")
        )
        if not search:
            return _plain_map(call.storage, since, until, frame, limit)
        try:
            return self._catalogue(searches=True).memory.map(since, until, search, frame, limit)
        except StoreError:  # a hub's connection may have been cut
            self._open.clear()
            raise

    def tools(self, call: Call) -> Json:
        tools = self._catalogue(searches=False, writes=call.authorised).tools
        return {"tools": [t.definition()["function"] | {"writes": t.writes} for t in tools]}

    def call_tool(self, call: Call) -> Json:
        name = call.given["name"]
        for writes in (False, True) if call.authorised else (False,):
            catalogue = self._catalogue(searches=True, writes=writes)
            if any(tool.name == name for tool in catalogue.tools):
                answer = catalogue.call(name, call.body)
                if answer.failed:
                    raise Refusal(400, answer.text)
                return answer._asdict()
        if call.authorised:
            raise NotFoundError(f"no tool is named {brief(name)}: {API}/tools lists them")
        raise Refusal(401, f"no reading tool is named {brief(name)}; to write, {NEEDS_TOKEN}")

    def _catalogue(self, *, searches: bool, writes: bool = False) -> "Catalogue":
        from ..catalogue import Catalogue, embedder_for

        with self._lock:
            if searches and not self._has_searched:
                self._embedder, self._has_searched = embedder_for(self._place), True
            if (key := (self._embedder is not None, writes)) not in self._open:
                self._open[key] = Catalogue(self._place, writes, self._embedder)
            return self._open[key]


def _plain_map(
    storage: Storage, since: int | None, until: int | None, frame: str | None, limit: int
) -> Json:
    """Without the tools, on the thread's own connection."""
    from ...memory.config import SpatioTemporalMemoryConfig
    from ...memory.map import map_data
    from ...memory.view import Look, View

    try:
        view = View(storage, SpatioTemporalMemoryConfig(), None, time.time, writes=False)
        return map_data(Look(view, frame), since, until, None, limit)
    finally:
        keep_few_pages(storage)  # the memory's index asks for many


def _goals(call: Call) -> Json:
    from ...mission.goal_graph import list_goals
    from ...mission.rules import list_rules, with_limits

    rules = [rule | {"summary": with_limits(rule)} for rule in list_rules(call.storage)]
    return {"goals": list_goals(call.storage), "rules": rules}


def _breaches(call: Call) -> Json:
    from ...downlink.limits import list_limits
    from ...store.breaches import list_breaches

    found = list_breaches(call.storage, call.given["limit"], call.given["since"])
    return {"breaches": found, "limits": list_limits(call.storage)}


def _trace(call: Call) -> Json:
    from ...mission.traces import trace

    return trace(call.storage, call.given["address"])


def operations(place: str) -> tuple[Operation, ...]:
    memory = _Memory(place)
    return (
        Operation(
            "getMap",
            f"{API}/map",
            "What the memory has in one frame, thinned to the limit; or what a search finds",
            memory.map,
            "Map",
            (
                text("search", "What to look for"),
                text("frame", "The frame of the positions"),
                *(SINCE, UNTIL, count("limit", "At most so many things", 2000, 20_000)),
            ),
        ),
        Operation(
            "listTools",
            f"{API}/tools",
            "The tools for a language model. Those that write are listed only with the token",
            memory.tools,
            "Tools",
        ),
        Operation(
            "callTool",
            f"{API}/tools/{{name}}",
            "Call a tool. One that writes needs the token",
            memory.call_tool,
            "Answer",
            (text("name", "The tool's name", required=True),),
            method="POST",
            takes={JSON: {"type": "object", "description": "The tool's arguments"}},
        ),
        Operation(
            "listGoals", f"{API}/goals", "Every goal, and the rules in force", _goals, "Goals"
        ),
        Operation(
            "listBreaches",
            f"{API}/breaches",
            "The readings that broke a limit, newest first, and whether boards hold each limit",
            _breaches,
            "Breaches",
            (SINCE, count("limit", "At most so many breaches", 100, 1000)),
        ),
        Operation(
            "traceGrain",
            f"{API}/traces/{{address}}",
            "The tree of a grain's causes, down to the boards' bytes, and a failure's surroundings",
            _trace,
            "Trace",
            (ADDRESS,),
        ),
    )
