"""The embedded broker's plain devices and guests, which may use all of MQTT. amqtt serves them."""

# mypy: disable-error-code="misc,no-any-return"

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.contexts import Action
from amqtt.plugins.base import BaseAuthPlugin, BaseTopicPlugin

from . import guests, topics
from .mqtt_packets import MAX_PACKET, Login, connect

_MAX_BACKLOG = 32


class _Reader(StreamReaderAdapter):
    """Bounds every read, and gives amqtt the CONNECT packet that the door has seen first."""

    unread = b""
    backlog: Callable[[], int] = int  # the messages that amqtt has yet to hand on

    async def read(self, n: int = -1) -> bytes:
        if self.unread:
            data, self.unread = self.unread[:n], self.unread[n:]
            return data
        if not 0 <= n <= MAX_PACKET:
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
    """A device may publish to its own topic, and subscribe to that of its acks."""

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
            return topics.is_own(name, topic or "")
        return topic == topics.down(name)

    async def on_broker_message_broadcast(self, client_id: str, message: Any) -> None:
        self.config.link.deliver(message.topic, bytes(message.data))


class RoutedClients:
    """Use it only in the event loop's thread."""

    def __init__(self, deliver: Callable[[str, bytes], None]) -> None:
        self.deliver = deliver
        for library in ("amqtt", "transitions"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
        plugins = {f"{__name__}.Admitted": {}, f"{__name__}.OwnTopics": {"link": self}}
        listeners = {"default": {"type": "external"}}
        self._broker = Broker(
            {"listeners": listeners, "plugins": plugins, "session_expiry_interval": 1}
        )
        self._started = asyncio.create_task(self._broker.start())

    async def serve(
        self, login: Login, stream: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        await self._started
        reader = _Reader(stream)
        reader.unread = connect(login)
        reader.backlog = lambda: self._backlog(login.client_id)
        await self._broker.external_connected(reader, StreamWriterAdapter(writer), "default")

    def _backlog(self, client_id: str) -> int:
        session, _ = self._broker.sessions.get(client_id, (None, None))
        return session.delivered_message_queue.qsize() if session else 0
