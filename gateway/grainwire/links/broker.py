"""The embedded broker: a door that admits only enrolled devices and guests."""

import asyncio
import errno
import os
import socket
import ssl
import tempfile
import threading
from asyncio import sslproto
from collections import Counter
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..ingest.foreign.source import is_foreign
from ..ingest.reception import Confirm, Reception
from ..oms.errors import GrainwireError
from ..store.keys import Keys
from . import guests, topics
from . import mqtt_packets as mqtt
from .address import Endpoint
from .board_clients import BoardClients
from .certificate import key_and_certificate

if TYPE_CHECKING:
    from .routed_clients import RoutedClients

_LOGIN_S = 20  # a small board needs several seconds for TLS
_MAX_UNREAD = 1 << 16  # bytes waiting for a client that does not read
# The process may have only 1,024 files open, and the store and the keys need some of those.
_MAX_STRANGERS = 256  # a fleet may come back all at once
_MAX_A_DEVICE, _MAX_A_GUEST = 4, 32
_MAX_CLIENT_ID = 4096
_TLS_BUFFER = 4096


class EmbeddedBroker:
    failure = None
    ready = True

    def __init__(
        self, reception: Reception, keys: Keys, plain: Endpoint | None, secure: Endpoint | None
    ) -> None:
        self._reception = reception
        self._keys = keys
        self._listeners: list[tuple[str, Endpoint, ssl.SSLContext | None]] = []
        if plain:
            self._listeners.append(("mqtt", plain, None))
        if secure:
            self._listeners.append(("mqtts", secure, _tls_context(keys)))
        self._urls: list[str] = []
        self._sockets: list[socket.socket] = []
        self._strangers: dict[asyncio.Task[None], str] = {}  # not logged in yet, with their hosts
        self._tasks: set[asyncio.Task[None]] = set()
        self._logins: dict[asyncio.StreamWriter, tuple[str, str]] = {}
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda _loop, _context: None)  # clients that vanish
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._boards = BoardClients(self._deliver, self._is_foreign)
        self._routed: RoutedClients | None = None

    def start(self) -> None:
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def stop(self) -> None:
        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()

    def describe(self) -> str:
        return "embedded broker on " + " and ".join(self._urls)

    def _deliver(self, user: str, topic: str, payload: bytes, confirm: Confirm | None) -> None:
        topics.deliver_from(self._reception, user, topic, payload, self._publish, confirm)

    def _is_foreign(self, user: str) -> bool:
        member = self._reception.roster.get(user)
        return member is not None and is_foreign(member.device.link)

    def _publish(self, topic: str, payload: bytes) -> None:
        self._loop.call_soon_threadsafe(self._boards.publish, topic, payload)

    async def _start(self) -> None:
        for scheme, endpoint, context in self._listeners:
            try:
                sockets = _listening(endpoint)
            except OSError as error:
                reason = (
                    os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                )
                option = "--listen-tls" if context else "--listen"
                raise GrainwireError(
                    f"the embedded broker cannot listen on {endpoint}: {reason}. If a broker runs"
                    f" there, name it with --broker; or choose another port with {option}"
                ) from error
            self._sockets += sockets
            for listener in sockets:
                self._begin(self._accept(listener, context))
            bound = endpoint._replace(port=sockets[0].getsockname()[1])
            self._urls.append(f"{scheme}://{bound}")
        self._begin(self._expel())

    async def _stop(self) -> None:
        await asyncio.sleep(0.05)  # the last acks are on their way out
        for writer in self._logins:
            writer.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=1)
        for listener in self._sockets:
            listener.close()

    def _begin(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _accept(self, listener: socket.socket, context: ssl.SSLContext | None) -> None:
        """One at a time, so that there are never too many, even in the middle of TLS."""
        while True:
            try:
                connection, (host, *_) = await self._loop.sock_accept(listener)
            except OSError:
                await asyncio.sleep(0.1)
                continue
            if len(self._strangers) >= _MAX_STRANGERS:
                ((busiest, _),) = Counter(self._strangers.values()).most_common(1)
                oldest = next(task for task, its in self._strangers.items() if its == busiest)
                del self._strangers[oldest]
                oldest.cancel()
                self._reception.reject("connection that never logged in")
            self._strangers[self._begin(self._serve(connection, context))] = host
            await asyncio.sleep(0)

    async def _serve(self, connection: socket.socket, context: ssl.SSLContext | None) -> None:
        task, stream, writer = asyncio.current_task(), asyncio.StreamReader(), None
        assert task
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            protocol = asyncio.StreamReaderProtocol(stream)
            opening = self._loop.connect_accepted_socket(lambda: protocol, connection, ssl=context)
            transport, _ = await asyncio.wait_for(opening, _LOGIN_S)
            writer = asyncio.StreamWriter(transport, protocol, stream, self._loop)
            if login := await self._log_in(stream, writer):
                self._strangers.pop(task, None)
                self._make_way_for(login.user)
                self._logins[writer] = (login.user, login.password)
                await self._clients_like(login.user).serve(login, stream, writer)
            writer.close()
            await asyncio.wait_for(writer.wait_closed(), _LOGIN_S)
        finally:
            self._strangers.pop(task, None)
            if writer:
                self._logins.pop(writer, None)
                writer.transport.abort()

    def _make_way_for(self, user: str) -> None:
        own = [writer for writer, (name, _) in self._logins.items() if name == user]
        if len(own) >= (_MAX_A_GUEST if user in guests.NAMES else _MAX_A_DEVICE):
            del self._logins[own[0]]
            own[0].transport.abort()

    async def _log_in(
        self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> mqtt.Login | None:
        try:
            _, body = await asyncio.wait_for(mqtt.read_packet(stream, mqtt.CONNECT), _LOGIN_S)
            login = mqtt.parse_connect(body)
        except mqtt.OtherVersionError as error:
            self._reception.reject("connection in another version of MQTT than 3.1.1")
            writer.write(error.refusal)
            return None
        except (ValueError, EOFError, asyncio.TimeoutError):
            self._reception.reject("connection that is not MQTT")
            return None
        if not self._admits(login.user, login.password):
            self._reception.reject("broker login refused")
            writer.write(mqtt.connack(mqtt.NOT_AUTHORISED))
            return None
        # A client could else take another's session.
        client_id = login.client_id[:_MAX_CLIENT_ID] or os.urandom(4).hex()
        return login._replace(client_id=f"{login.user}/{client_id}")

    def _clients_like(self, name: str) -> "BoardClients | RoutedClients":
        if name not in guests.NAMES:
            return self._boards
        if self._routed is None:
            from .routed_clients import RoutedClients  # 5 MB that many gateways never need

            self._routed = RoutedClients()
        return self._routed

    def _admits(self, name: str, password: str) -> bool:
        if name in guests.NAMES:
            return guests.admits(self._keys, name, password)
        if known := self._reception.roster.login(name, password):
            self._reception.note_login(*known)
        return known is not None

    async def _expel(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            self._boards.drop_silent()
            for writer, login in list(self._logins.items()):
                stuck = writer.transport.get_write_buffer_size() > _MAX_UNREAD
                with suppress(OSError):  # a key that cannot be read just now expels nobody
                    if stuck or not self._admits(*login):
                        writer.transport.abort()


def _listening(endpoint: Endpoint) -> list[socket.socket]:
    """On each address that the host's name has."""
    found = socket.getaddrinfo(*endpoint, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    sockets, failure = [], OSError()
    for family, address in dict.fromkeys((one[0], one[4]) for one in found):
        try:
            sockets.append(socket.create_server(address, family=family, backlog=512))
            sockets[-1].setblocking(False)
        except OSError as error:
            if (failure := error).errno == errno.EADDRINUSE:
                raise
    if not sockets:
        raise failure
    return sockets


def _tls_context(keys: Keys) -> ssl.SSLContext:
    # From Python 3.11, asyncio keeps such a buffer for each connection: of 256 KB, unless told.
    sslproto.SSLProtocol.max_size = _TLS_BUFFER
    # `ssl` loads a key only from a file. One in memory can be written when the disk is full.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=memory) as private:
        path = Path(private, "broker.pem")
        path.write_text(key_and_certificate(keys))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
    return context
