"""How a command reaches the running gateway: a line of JSON each way, on loopback.

It carries what the gateway does not write to disk, such as who is online. It lends serial ports,
and takes orders for boards. The port and a token are in `gateway.json` in the data folder, which
only its owner can read.
"""

import hmac
import json
import os
import select
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from ..oms.errors import GrainwireError
from ..store.files import read_versioned, write_versioned

Answer = dict[str, Any]
Waiting = Callable[[socket.socket], AbstractContextManager[object]]  # it may hang up meanwhile
HasHungUp = Callable[[], bool]
_FILE = "gateway.json"
_TIMEOUT_S = 5
_MAX_STRANGERS = 64
_MAX_REQUEST = 4 << 20  # an update is in it


class NoGatewayError(GrainwireError):
    """None runs, or it stopped before it had answered."""

    def __init__(self, folder: Path, was_asked: bool) -> None:
        why = "stopped before it answered" if was_asked else "is not running: use `grainwire run`"
        super().__init__(f"the gateway of {folder} {why}")
        self.was_asked = was_asked


class ControlServer:
    def __init__(
        self, folder: Path, answer: Callable[[Answer, HasHungUp], AbstractContextManager[Answer]]
    ) -> None:
        """`answer`'s block lasts until the command hangs up."""
        token = os.urandom(16).hex()

        strangers: dict[socket.socket, None] = {}  # that have yet to show the token, oldest first

        class Server(socketserver.ThreadingTCPServer):
            daemon_threads = True
            request_queue_size = _MAX_STRANGERS

            def verify_request(self, request: Any, _address: Any) -> bool:
                for oldest in list(strangers)[: 1 - _MAX_STRANGERS]:
                    strangers.pop(oldest, None)
                    with suppress(OSError):
                        oldest.shutdown(socket.SHUT_RDWR)
                strangers[request] = None
                return True

        class Handler(socketserver.StreamRequestHandler):
            timeout = _TIMEOUT_S

            def handle(self) -> None:
                with suppress(OSError, ValueError, TypeError, KeyError):
                    request = json.loads(self.rfile.readline(_MAX_REQUEST))
                    if hmac.compare_digest(request["token"], token):
                        strangers.pop(self.connection, None)
                        with answer(request, self._has_hung_up) as reply:
                            self.wfile.write(json.dumps(reply).encode() + b"\n")
                            self.connection.settimeout(None)
                            self.rfile.read(1)

            def _has_hung_up(self) -> bool:
                watch = select.poll()
                watch.register(self.connection, select.POLLIN)  # it sends nothing after its line
                return bool(watch.poll(0))

        self._path = folder / _FILE
        self._server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.2,), daemon=True).start()
        with suppress(OSError):  # on a full disk the gateway must still start
            port = self._server.server_address[1]
            write_versioned(self._path, {"control": {"port": port, "token": token}})

    def stop(self) -> None:
        self._path.unlink(missing_ok=True)
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def requesting(
    folder: Path, request: Answer, patience_s: float = 0, waiting: Waiting = nullcontext
) -> Iterator[Answer]:
    """The gateway's answer. It goes on with the request for as long as the block lasts."""
    was_asked = False
    with socket.socket() as connection:
        try:
            control = read_versioned(folder / _FILE, "control")
            connection.settimeout(_TIMEOUT_S + patience_s)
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
        yield answer


@contextmanager
def asking(folder: Path, **request: str) -> Iterator[Answer | None]:
    """The gateway's state, or None if none is running. A lent port is held for the block."""
    with ExitStack() as held:
        try:
            answer = held.enter_context(requesting(folder, request))
        except NoGatewayError:
            answer = None
        yield answer


def live_state(folder: Path) -> Answer | None:
    with asking(folder) as answer:
        return answer
