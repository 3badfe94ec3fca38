"""`mcp`."""

import sys
import tempfile
import threading
from argparse import Namespace
from contextlib import ExitStack
from importlib.util import find_spec

from ...memory.models.served import embedder_named
from ...oms.errors import GrainwireError
from ...serve.catalogue import Catalogue, embedder_for
from ...tools import Answer
from ..options import data_place, has_store, required_storage
from ..parser import command, option, switch


class _Served(ExitStack):
    """A client may start before the robot's first run. Until then, the store reads as empty."""

    def __init__(self, options: Namespace) -> None:
        super().__init__()
        self._options = options
        self._place = data_place(options)
        self._lock = threading.Lock()
        if options.embedder_url and not options.embedder:
            raise GrainwireError("--embedder-url needs --embedder")
        writes = options.allow_writes or options.allow_commands
        if writes and isinstance(self._place, str):
            flag = "--allow-writes" if options.allow_writes else "--allow-commands"
            raise GrainwireError(f"{flag} works on a gateway's own folder, not on a hub")
        self._embedder = embedder_named(options.embedder or "none", options.embedder_url)
        self._is_waiting = not (has_store(options) or writes)
        if self._is_waiting:
            print(f"note: there is no store in {self._place} yet", file=sys.stderr)
            empty = self.enter_context(tempfile.TemporaryDirectory(prefix="grainwire-"))
            self.catalogue = self.enter_context(Catalogue(empty))
        else:
            self._open()

    def call(self, name: str, arguments: object) -> Answer:
        with self._lock:
            if self._is_waiting and has_store(self._options):
                try:
                    self._open()
                except GrainwireError as error:
                    return Answer.refusal(str(error))
        answer = self.catalogue.call(name, arguments)
        note = f"\n(There is no store in {self._place} yet.)" if self._is_waiting else ""
        return answer._replace(text=answer.text + note)

    def _open(self) -> None:
        if isinstance(self._place, str):
            required_storage(self._options).close()  # refuses a database that is not yet a hub
        embedder = self._embedder if self._options.embedder else embedder_for(self._place)
        writes, commands = self._options.allow_writes, self._options.allow_commands
        catalogue = Catalogue(self._place, writes, embedder, commands)
        self.catalogue, self._is_waiting = self.enter_context(catalogue), False


@command(
    "mcp",
    "--data robot --embedder minilm",
    switch("--allow-writes", "also offer the tools that write"),
    switch("--allow-commands", "also let the model run the boards' commands"),
    option(
        "--embedder MODEL",
        "for search by meaning: none, minilm[:FOLDER], ollama:MODEL, openai:MODEL or gemini:MODEL"
        " (default: minilm if the memory was made with it, else none)",
    ),
    option("--embedder-url URL", "the embedder's server, if not the usual one"),
)
def mcp(options: Namespace) -> None:
    if not find_spec("mcp_types"):  # it came with version 2 of the SDK
        raise GrainwireError('this needs the MCP SDK: pip install "mcp>=2,<3"')
    from ...serve.mcp_server import serve_stdio

    with _Served(options) as served:
        if sys.stdin.isatty():
            print("waiting for an MCP client on stdio; Ctrl-D ends it", file=sys.stderr)
        serve_stdio(served.catalogue.tools, served.call)
