"""The embedded broker: amqtt, behind a door that admits only enrolled devices and guests."""

import asyncio
import logging
import os
import ssl
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.contexts import Action
from amqtt.errors import AMQTTError, MQTTError, NoDataError
from amqtt.mqtt.connect import ConnectPacket
from amqtt.plugins.base import BaseAuthPlugin, BaseTopicPlugin

from ..ingest.reception import Reception
from ..oms.errors import GrainwireError
from ..store.keys import Keys
from . import guests, topics
from .address import Endpoint
from .certificate import key_and_certificate

_MAX_PACKET = 1 << 17
_LOGIN_S = 20  # a small board needs several seconds for TLS
_MAX_UNREAD = 1 << 16  # bytes waiting for a client that does not read
_MAX_BACKLOG = 32
_REFUSED = b"\x20\x02\x00\x05"


class _Reader(StreamReaderAdapter):
    """Bounds every read, and gives amqtt the CONNECT packet that the door has seen first."""

    unread = b""
    backlog: Callable[[], int] = int  # the messages that amqtt has yet to hand on

    async def read(self, n: int = -1) -> bytes:
        if self.unread:
            data, self.unread = self.unread[:n], self.unread[n:]
            return data
        if not 0 <= n <= _MAX_PACKET:
            self._reader.set_exception(ConnectionResetError("a packet is too large"))
        if n == 1:  # amqtt would read a flood as fast as it comes, and keep it all
            await asyncio.sleep(0)
            while self.backlog() > _MAX_BACKLOG:
                await asyncio.sleep(0.005)
        return await super().read(n)


class Admitted(BaseAuthPlugin):
    async def authenticate(self, *, session: Any) -> bool:
        return True  # the door has checked the login


class OwnTopics(BaseTopicPlugin):
    """A device may publish to its own topic, and hear its own acks."""

    @dataclass
    class Config:
        link: Any

    async def topic_filtering(
        self, *, session: Any = None, topic: str | None = None, action: Action | None = None
    ) -> bool:
        name = session.username
        if name in guests.NAMES:
            return guests.may_use(name, topic or "", action == Action.PUBLISH)
        if action == Action.PUBLISH:
            return topic in (topics.up(name, plain=True), topics.up(name, plain=False))
        return topic == topics.down(name)

    async def on_broker_message_broadcast(self, client_id: str, message: Any) -> None:
        self.config.link.deliver(message.topic, bytes(message.data))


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
        for library in ("amqtt", "transitions"):
            logging.getLogger(library).setLevel(logging.CRITICAL)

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
        broadcast = self._broker.internal_message_broadcast(topic, payload, 0)
        asyncio.run_coroutine_threadsafe(broadcast, self._loop)

    async def _start(self) -> None:
        plugins = {f"{__name__}.Admitted": {}, f"{__name__}.OwnTopics": {"link": self}}
        listeners = {"default": {"type": "external"}}
        self._broker = Broker(
            {"listeners": listeners, "plugins": plugins, "session_expiry_interval": 1}
        )
        await self._broker.start()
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
        reader = _Reader(stream)
        try:
            try:
                packet: Any = await asyncio.wait_for(ConnectPacket.from_stream(reader), _LOGIN_S)
                login = (packet.username or "", packet.password or "")
            except (AMQTTError, MQTTError, NoDataError, ValueError, EOFError, asyncio.TimeoutError):
                self._reception.reject("connection that is not MQTT")
                return
            if not self._admits(*login):
                self._reception.reject("broker login refused")
                writer.write(_REFUSED)
                return
            # amqtt would let a client take another's session, and leave a will on any topic.
            packet.client_id = f"{login[0]}/{packet.client_id or os.urandom(4).hex()}"
            packet.clean_session_flag = True
            packet.will_flag = packet.will_retain_flag = False
            packet.will_qos = 0
            reader.unread = bytes(packet.to_bytes())
            reader.backlog = lambda: self._backlog(packet.client_id)
            self._logins[writer] = login
            await self._broker.external_connected(reader, StreamWriterAdapter(writer), "default")
        finally:
            self._logins.pop(writer, None)
            with suppress(OSError):
                writer.close()

    def _admits(self, name: str, password: str) -> bool:
        if name in guests.NAMES:
            return guests.admits(self._keys, name, password)
        return self._reception.roster.login(name, password) is not None

    def _backlog(self, client_id: str) -> int:
        session, _ = self._broker.sessions.get(client_id, (None, None))
        return session.delivered_message_queue.qsize() if session else 0

    async def _expel(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            for writer, login in list(self._logins.items()):
                stuck = writer.transport.get_write_buffer_size() > _MAX_UNREAD
                if stuck or not self._admits(*login):
                    writer.transport.abort()


def _tls_context(keys: Keys) -> ssl.SSLContext:
    # `ssl` loads a key only from a file. One in memory can be written when the disk is full.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=memory) as private:
        path = Path(private, "broker.pem")
        path.write_text(key_and_certificate(keys))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
    return context
