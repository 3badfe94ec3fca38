"""Uvicorn, with bounds on what a client can hold."""

import asyncio
import logging
import os
import signal
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from .app import build_app
from .listening import is_loopback

_CONNECTIONS = 256
_SPARE = 32  # kept for clients that do ask, by dropping those that do not
_REQUEST_S = 15  # for the head of each request
_UNREAD_MS = 60_000
_NICENESS = 5


class _Connection(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.free_since = time.monotonic()
        connection = transport.get_extra_info("socket")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # drops a client that has stopped reading
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_MS)
        if len(self.connections) > _CONNECTIONS - _SPARE and (mute := _unasking(self.connections)):
            oldest = min(mute, key=lambda one: one.free_since)
            self.connections.discard(oldest)
            oldest.transport.abort()

    def on_response_complete(self) -> None:
        self.free_since = time.monotonic()
        super().on_response_complete()


def _unasking(connections: Iterable[object]) -> list[_Connection]:
    """Those that have no whole request waiting for its answer, and no answer on its way."""
    return [
        one
        for one in connections
        if isinstance(one, _Connection)
        and (one.cycle is None or one.cycle.response_complete)
        and not one.transport.get_write_buffer_size()
    ]


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, idle_s: float | None) -> None:
        super().__init__(config)
        self._idle_s = idle_s
        self._active = time.monotonic()
        self._requests = 0

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Beside a gateway they are the gateway's. Alone, they end the server at its next tick."""
        if self._idle_s is None:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self._stop)
        yield

    def _stop(self, *_: object) -> None:
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.should_exit:  # a stream never ends by itself
            for connection in list(self.server_state.connections):
                connection.transport.abort()
        await super().shutdown(sockets)

    async def on_tick(self, counter: int) -> bool:
        state = self.server_state
        for one in _unasking(state.connections):
            if time.monotonic() - one.free_since > _REQUEST_S:
                one.transport.abort()
        if state.connections or state.total_requests != self._requests:
            self._active, self._requests = time.monotonic(), state.total_requests
        if self._idle_s is None or time.monotonic() - self._active < self._idle_s:
            return await super().on_tick(counter)
        # New connections now wait in the gateway's copy of the socket, for the next process.
        for server in self.servers:
            server.close()
        await asyncio.sleep(0.2)
        return True


def serve(
    place: str, listener: socket.socket, *, beside_gateway: bool, idle_s: float | None = None
) -> None:
    """Answers until there has been no client for `idle_s`."""
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    logging.basicConfig(format="%(asctime)s %(levelname)s http: %(message)s")
    near = is_loopback(listener.getsockname()[0])
    config = uvicorn.Config(
        build_app(place, near=near, beside_gateway=beside_gateway),
        http=_Connection,
        loop="asyncio",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=_CONNECTIONS,
        backlog=_CONNECTIONS // 2,  # it accepts so many at a time, before any can be dropped
    )
    _Server(config, idle_s).run([listener])
