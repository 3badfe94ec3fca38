"""The embedded broker's guests, which may use all of MQTT. amqtt serves them."""

# mypy: disable-error-code="misc,no-any-return"

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.contexts import Action
from amqtt.plugins.base import BaseAuthPlugin, BaseTopicPlugin

from . import guests
from .mqtt_packets import MAX_PACKET, Login, connect

_PAUSE_S = 0.002
_TURNS = 8  # of the loop, in which amqtt queues the message that it has just read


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
        # amqtt would read a flood as fast as it comes, and keep it all. And at a connection's
        # end it drops what it has acknowledged but not yet handed on.
        if n == 1:
            for _ in range(_TURNS):
                await asyncio.sleep(0)
            while self.backlog():
                await asyncio.sleep(_PAUSE_S)
        return await super().read(n)


class Admitted(BaseAuthPlugin):
    async def authenticate(self, *, session: Any) -> bool:
        return True  # the door has checked the login


class GuestTopics(BaseTopicPlugin):
    async def topic_filtering(
        self, *, session: Any = None, topic: str | None = None, action: Action | None = None
    ) -> bool:
        return guests.may_use(session.username, topic or "", action == Action.PUBLISH)


class _Broker(Broker):
    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Any
    ) -> None:
        """amqtt would send a new client those of every other client's subscriptions."""
        if any(other is session for other, _ in self.subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


class RoutedClients:
    """Use it only in the event loop's thread."""

    def __init__(self) -> None:
        for library in ("amqtt", "transitions"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
        plugins: dict[str, Any] = {f"{__name__}.Admitted": {}, f"{__name__}.GuestTopics": {}}
        listeners = {"default": {"type": "external"}}
        self._broker = _Broker(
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
