"""The listening socket, and the process that answers on it for a running gateway.

A thread would share the interpreter's lock with ingest. So the gateway only holds the socket, and
a process of lower priority answers: it starts with the first connection, and ends when idle.
"""

import ipaddress
import json
import logging
import os
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from ...links.address import Endpoint
from ...oms.errors import GrainwireError

DEFAULT = Endpoint("127.0.0.1", 8421)
_SPARE_PORTS = 10
_STOP_S = 3
_FRUGAL = {
    "MALLOC_ARENA_MAX": "1",  # else glibc keeps a heap a thread
    "MALLOC_MMAP_THRESHOLD_": "65536",  # and the room that the largest answers took
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONNODEBUGRANGES": "1",  # a traceback has its lines, without their columns
}
_log = logging.getLogger(__name__)


def listen(endpoint: Endpoint | None) -> socket.socket:
    """With no endpoint: the default one, or another port on loopback if that is taken."""
    if endpoint is None:
        for port in range(DEFAULT.port, DEFAULT.port + _SPARE_PORTS):
            with suppress(GrainwireError):
                return listen(DEFAULT._replace(port=port))
        endpoint = DEFAULT._replace(port=0)
    family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
    try:
        return socket.create_server(endpoint, family=family)
    except (OSError, TypeError, ValueError) as error:
        reason = (getattr(error, "strerror", None) or "not an address").partition(" (")[0]
        raise GrainwireError(
            f"cannot serve HTTP on {endpoint}: {reason}; name another with --http, or off"
        ) from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def page_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if ipaddress.ip_address(host).is_unspecified else host
    return f"http://{Endpoint(host, port)}/"


def describe(listener: socket.socket) -> str:
    near = is_loopback(listener.getsockname()[0])
    note = "page and API" if near else "page and API, with the token from `grainwire token`"
    return f"{page_url(listener)} ({note})"


class HttpCompanion:
    """Runs beside the gateway's links."""

    ready = True
    failure = None  # whatever befalls the page, readings are still taken

    def __init__(self, data: Path, endpoint: Endpoint | None) -> None:
        self._data = data
        self._endpoint = endpoint
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    @property
    def url(self) -> str:
        return page_url(self._listener)

    def describe(self) -> str:
        return describe(self._listener)

    def start(self) -> None:
        self._listener = listen(self._endpoint)
        self._listener.setblocking(False)
        self._watcher.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._watcher.is_alive():
            self._watcher.join()
            self._listener.close()

    def _watch(self) -> None:
        failures = 0
        while not self._stopping.is_set():
            if not select.select([self._listener], [], [], 0.1)[0]:
                continue
            try:
                trouble: object = self._answer()
            except OSError as error:
                trouble = error
            failures = failures + 1 if trouble else 0
            if trouble and not self._stopping.is_set():
                _log.warning("the HTTP process ended (%s); the next request starts it", trouble)
            if failures > 1:
                with suppress(OSError):  # else a process that cannot start is tried for ever
                    self._listener.accept()[0].close()
                self._stopping.wait(1)

    def _answer(self) -> int:
        """Runs the process to its end. It leaves when its input closes, as on a kill of this."""
        handle = self._listener.fileno()
        order: dict[str, object] = {"data": str(self._data.absolute()), "handle": handle}
        process = subprocess.Popen(
            [sys.executable, "-m", __package__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            cwd=Path(__file__).parents[3],  # so that no module is taken from the user's folder
            env={**_FRUGAL, **os.environ},
            pass_fds=() if sys.platform == "win32" else (handle,),
        )
        assert process.stdin
        try:
            with process.stdin as orders:
                if sys.platform == "win32":
                    order["shared"] = self._listener.share(process.pid).hex()
                orders.write(json.dumps(order).encode() + b"\n")
                orders.flush()
                while process.poll() is None and not self._stopping.wait(0.1):
                    pass
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_S)
        finally:
            process.kill()
        return process.wait()
