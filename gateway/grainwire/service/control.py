"""How a command reaches the running gateway: a line of JSON each way, on loopback.

It carries what the gateway does not write to disk, such as who is online. It lends serial ports,
takes orders for boards, and serves live readers. The port and a token are in `gateway.json` in the
data folder, which only its owner can read.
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
from functools import partial
from pathlib import Path
from typing import Any

from ..store.files import write_versioned
from ..store.gateway_line import CONTROL_FILE, TIMEOUT_S, calling
from ..store.gateway_line import Answer as Answer
from ..store.gateway_line import NoGatewayError as NoGatewayError
from ..store.gateway_line import Waiting as Waiting

HasHungUp = Callable[[], bool]
POSTING_S = 10  # for the commit of posted readings, which begins at once
_MAX_STRANGERS = 64
_MAX_REQUEST = 4 << 20  # an update is in it


def has_hung_up(connection: socket.socket) -> bool:
    watch = select.poll()
    watch.register(connection, select.POLLIN)  # it sends nothing after its request
    return bool(watch.poll(0))


class ControlServer:
    def __init__(
        self,
        folder: Path,
        answer: Callable[[Answer, HasHungUp], AbstractContextManager[Answer]],
        stream: Callable[[socket.socket], None],
    ) -> None:
        """`answer`'s block lasts until the command hangs up. `stream` serves a live reader."""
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
            timeout = TIMEOUT_S

            def handle(self) -> None:
                with suppress(OSError, ValueError, TypeError, KeyError):
                    request = json.loads(self.rfile.readline(_MAX_REQUEST))
                    if hmac.compare_digest(request["token"], token):
                        strangers.pop(self.connection, None)
                        with answer(request, partial(has_hung_up, self.connection)) as reply:
                            self.wfile.write(json.dumps(reply).encode() + b"\n")
                            self.connection.settimeout(None)
                            if self.rfile.read(1) and reply.get("follows"):
                                stream(self.connection)

        self._path = folder / CONTROL_FILE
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
    with calling(folder, request, patience_s, waiting) as (answer, _):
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
