"""The caller's end of the line to the running gateway. `service/control` has the other."""

import json
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from ..oms.errors import GrainwireError
from .files import read_versioned

Answer = dict[str, Any]
Waiting = Callable[[socket.socket], AbstractContextManager[object]]  # it may hang up meanwhile
CONTROL_FILE = "gateway.json"
TIMEOUT_S = 5


class NoGatewayError(GrainwireError):
    """None runs, or it stopped before it had answered."""

    def __init__(self, folder: Path, was_asked: bool) -> None:
        why = "stopped before it answered" if was_asked else "is not running: use `grainwire run`"
        super().__init__(f"the gateway of {folder} {why}")
        self.was_asked = was_asked


@contextmanager
def calling(
    folder: Path, request: Answer, patience_s: float = 0, waiting: Waiting = nullcontext
) -> Iterator[tuple[Answer, socket.socket]]:
    """The gateway's answer, and the connection. It goes on for as long as the block lasts."""
    was_asked = False
    with ExitStack() as held:
        try:
            control = read_versioned(folder / CONTROL_FILE, "control")
            connection = held.enter_context(socket.socket())
            connection.settimeout(TIMEOUT_S + patience_s)
            connection.connect(("127.0.0.1", control["port"]))
            line = json.dumps({"token": control["token"], **request}).encode() + b"\n"
            was_asked = True
            connection.sendall(line)
            with waiting(connection), connection.makefile("rb") as lines:
                answer = json.loads(lines.readline())
        except (GrainwireError, OSError, TypeError, ValueError):
            answer = None
        # After a kill, the port in the file may have gone to another program.
        if not (isinstance(answer, dict) and "pid" in answer):
            raise NoGatewayError(folder, was_asked)
        yield answer, connection
