"""Uvicorn, with bounds on what a client can hold."""

import asyncio
import logging
import os
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from .app import build_app
from .listening import is_loopback

_CONNECTIONS = 256
_FIRST_REQUEST_S = 15
_UNREAD_MS = 60_000
_NICENESS = 5


class _Connection(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.loop.call_later(_FIRST_REQUEST_S, self._drop_if_mute)
        connection = transport.get_extra_info("socket")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # drops a client that has stopped reading
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_MS)

    def _drop_if_mute(self) -> None:
        if self.cycle is None:
            self.transport.close()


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
    )
    _Server(config, idle_s).run([listener])
