"""Every tool that a store offers to a language model, for MCP and HTTP alike."""

import logging
import threading
from contextlib import ExitStack

from ..memory.memory import SpatioTemporalMemory
from ..memory.models.embeddings import EmbeddingProvider, MiniLMProvider
from ..memory.models.language import ModelError
from ..memory.reader import MemoryReader
from ..mission.acting import command_tools
from ..mission.logbook import Logbook
from ..mission.tools import tools as mission_tools
from ..store.opening import Place, is_hub_url, open_storage
from ..tools import Answer, Tool, dispatch

_log = logging.getLogger(__name__)


class Catalogue:
    """eMEM's ten tools, the memory's others, then the missions'. Threads may share its `call`.

    Without `writes`, and on a hub, no tool that writes is there to be called. Nor, without
    `commands`, is one that acts through a board.
    """

    def __init__(
        self,
        place: Place,
        writes: bool = False,
        embedder: EmbeddingProvider | None = None,
        commands: bool = False,
    ) -> None:
        self._lock = threading.Lock()  # for the missions' connection; the memory has its own
        writes = writes and not is_hub_url(place)
        with ExitStack() as opened:
            self.memory = opened.enter_context(MemoryReader(place, embedder))
            self.tools = self.memory.tools(extra=True)
            if writes:
                # A writer with another model would replace every vector under the robot's feet.
                is_own = self.memory.embedder_name in (None, getattr(embedder, "name", None))
                writer = SpatioTemporalMemory(place, None, embedder if is_own else None)
                opened.enter_context(writer)
                self.tools += [t for t in writer.tools(extra=True, writes=True) if t.writes]
            storage = open_storage(place)
            opened.callback(storage.close)
            self.tools += [
                self._in_turn(t) for t in mission_tools(storage) if writes or not t.writes
            ]
            if commands:  # with a connection of their own, since a command may take a while
                opened.callback((own := open_storage(place)).close)
                self.tools += command_tools(Logbook(own))
            self._opened = opened.pop_all()

    def call(self, name: str, arguments: object = None) -> Answer:
        return dispatch(self.tools, name, arguments)

    def close(self) -> None:
        with self._lock:
            self._opened.close()

    def __enter__(self) -> "Catalogue":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _in_turn(self, tool: Tool) -> Tool:
        def call(arguments: object) -> Answer:
            with self._lock:
                return tool.call(arguments)

        return Tool(tool.name, tool.description, tool.parameters, call, tool.writes)


def embedder_for(place: Place) -> EmbeddingProvider | None:
    """MiniLM, if the memory's vectors are from it. A name in a store never leads to a server."""
    with MemoryReader(place) as memory:
        name = memory.embedder_name
    if name is None:
        return None
    reason = f"the memory was made with the embedder {name!r}"
    if name.startswith("onnx:"):
        try:
            if (embedder := MiniLMProvider()).name == name:
                return embedder
        except ModelError as error:
            reason = str(error)
    _log.warning("searching by full text alone: %s", reason)
    return None
