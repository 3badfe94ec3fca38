"""The embedded broker: a door that admits only enrolled devices and guests."""

import asyncio
import os
import ssl
import tempfile
import threading
from asyncio import sslproto
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..ingest.reception import Reception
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
        self._servers: list[asyncio.Server] = []
        self._logins: dict[asyncio.StreamWriter, tuple[str, str]] = {}
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda _loop, _context: None)  # clients that vanish
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._boards = BoardClients(self.deliver)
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

    def deliver(self, topic: str, payload: bytes) -> None:
        topics.deliver(self._reception, topic, payload, self._publish)

    def _publish(self, topic: str, payload: bytes) -> None:
        self._loop.call_soon_threadsafe(self._boards.publish, topic, payload)

    async def _start(self) -> None:
        for scheme, endpoint, context in self._listeners:
            try:
                server = await asyncio.start_server(
                    self._serve, *endpoint, ssl=context, backlog=512
                )
            except OSError as error:
                reason = (
                    os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                )
                option = "--listen-tls" if context else "--listen"
                raise GrainwireError(
                    f"the embedded broker cannot listen on {endpoint}: {reason}. If a broker runs"
                    f" there, name it with --broker; or choose another port with {option}"
                ) from error
            self._servers.append(server)
            bound = endpoint._replace(port=server.sockets[0].getsockname()[1])
            self._urls.append(f"{scheme}://{bound}")
        self._watch = asyncio.create_task(self._expel())

    async def _stop(self) -> None:
        await asyncio.sleep(0.05)  # the last acks are on their way out
        for server in self._servers:
            server.close()
        for writer in self._logins:
            writer.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=1)

    async def _serve(self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            if login := await self._log_in(stream, writer):
                self._logins[writer] = (login.user, login.password)
                await self._clients_like(login.user).serve(login, stream, writer)
        finally:
            self._logins.pop(writer, None)
            with suppress(OSError):
                writer.close()

    async def _log_in(
        self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> mqtt.Login | None:
        try:
            _, body = await asyncio.wait_for(mqtt.read_packet(stream, mqtt.CONNECT), _LOGIN_S)
            login = mqtt.parse_connect(body)
        except mqtt.OtherVersionError:
            self._reception.reject("connection in another version of MQTT than 3.1.1")
            writer.write(mqtt.connack(mqtt.OTHER_VERSION))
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
        member = self._reception.roster.get(name)
        if member and not member.device.plain:
            return self._boards
        if self._routed is None:
            from .routed_clients import RoutedClients  # 5 MB that many gateways never need

            self._routed = RoutedClients(self.deliver)
        return self._routed

    def _admits(self, name: str, password: str) -> bool:
        if name in guests.NAMES:
            return guests.admits(self._keys, name, password)
        return self._reception.roster.login(name, password) is not None

    async def _expel(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            self._boards.drop_silent()
            for writer, login in list(self._logins.items()):
                stuck = writer.transport.get_write_buffer_size() > _MAX_UNREAD
                if stuck or not self._admits(*login):
                    writer.transport.abort()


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
