"""The embedded broker's clients that are devices.

A device may only publish to its own topics and hear its own acks, so there is nothing to route.
amqtt, which serves the guests, would hold 95 KB for each of these, and would acknowledge a message
before it is stored.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress

from ..ingest.reception import Confirm
from . import mqtt_packets as mqtt
from . import topics

_PUBACK, _PUBREC, _PUBCOMP, _SUBACK, _UNSUBACK, _PINGRESP = 0x40, 0x50, 0x70, 0x90, 0xB0, 0xD0
_REFUSED = 0x80
_PATIENCE = 1.5  # times a client's keep-alive, as MQTT has it
_UNCONFIRMED = 1000  # with so many, a client is not read until the next commit
_PAUSE_S = 0.005


class _Client:
    def __init__(self, login: mqtt.Login, writer: asyncio.StreamWriter) -> None:
        self.login = login
        self.writer = writer
        self.down = topics.down(login.user)
        self.subscribed = False
        self.heard_at = time.monotonic()
        self.owed: deque[bytearray] = deque()  # MQTT's acks, in order; empty until one is due

    def owe(self, ack: bytes) -> Confirm:
        """Any thread may call what this returns."""
        self.owed.append(slot := bytearray())
        loop = asyncio.get_running_loop()

        def pay() -> None:
            slot.extend(ack)
            while self.owed and self.owed[0]:
                due = self.owed.popleft()
                if not self.writer.is_closing():
                    self.writer.write(due)

        return lambda: loop.call_soon_threadsafe(pay)


class BoardClients:
    """Use it only in the event loop's thread."""

    def __init__(
        self,
        deliver: Callable[[str, str, bytes, Confirm | None], None],
        is_foreign: Callable[[str], bool],
    ) -> None:
        """Both take the client's login first."""
        self._is_foreign = is_foreign
        self._deliver = deliver
        self._clients: dict[str, list[_Client]] = defaultdict(list)  # by the topic of their acks

    async def serve(
        self, login: mqtt.Login, stream: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        client = _Client(login, writer)
        peers = self._clients[client.down]
        for earlier in peers:
            if earlier.login.client_id == login.client_id:  # the board has lost that connection
                earlier.writer.transport.abort()
        peers.append(client)
        writer.write(mqtt.connack(mqtt.ACCEPTED))
        try:
            with suppress(ValueError, EOFError, OSError):
                while True:  # what came before the connection's end still counts
                    while len(client.owed) >= _UNCONFIRMED and not writer.is_closing():
                        client.heard_at = time.monotonic()
                        await asyncio.sleep(_PAUSE_S)
                    if len(client.owed) >= _UNCONFIRMED:
                        break
                    first, body = await mqtt.read_packet(stream)
                    client.heard_at = time.monotonic()
                    if (answer := self._take(client, first, body)) and not writer.is_closing():
                        writer.write(answer)
                    await asyncio.sleep(0)  # a flood must leave the others their turn
        finally:
            peers.remove(client)

    def publish(self, topic: str, payload: bytes) -> None:
        packet = mqtt.packet(mqtt.PUBLISH << 4, mqtt.field(topic) + payload)
        for client in self._clients.get(topic, ()):
            if client.subscribed and not client.writer.is_closing():
                client.writer.write(packet)

    def drop_silent(self) -> None:
        now = time.monotonic()
        for peers in self._clients.values():
            for client in peers:
                if 0 < _PATIENCE * client.login.keep_alive_s < now - client.heard_at:
                    client.writer.transport.abort()

    def _take(self, client: _Client, first: int, body: bytes) -> bytes:
        """The answer, if there is one. ValueError ends the connection."""
        kind = first >> 4
        if kind == mqtt.PUBLISH:
            self._take_message(client, first >> 1 & 3, body)
            return b""
        if kind == mqtt.PINGREQ:
            return mqtt.packet(_PINGRESP)
        number, rest = body[:2], body[2:]
        if kind == mqtt.PUBREL and len(body) == 2:
            return mqtt.packet(_PUBCOMP, number)
        if kind not in (mqtt.SUBSCRIBE, mqtt.UNSUBSCRIBE) or not rest:
            raise ValueError("the client has left, or is out of turn")
        subscribing = kind == mqtt.SUBSCRIBE
        granted = bytearray()
        while rest:
            topic, rest = mqtt.split_field(rest)
            rest = rest[subscribing:]  # the QoS that it asks for: acks go at 0
            own = topic == client.down.encode()
            client.subscribed = subscribing if own else client.subscribed
            # Other makers' firmware asks for its commands, and may give up if it is refused.
            granted.append(0 if own or self._is_foreign(client.login.user) else _REFUSED)
        return (
            mqtt.packet(_SUBACK, number + granted)
            if subscribing
            else mqtt.packet(_UNSUBACK, number)
        )

    def _take_message(self, client: _Client, qos: int, body: bytes) -> None:
        """A frame or a grain may be repeated, so QoS 2 needs no memory of what has come."""
        named, rest = mqtt.split_field(body)
        topic = named.decode()
        number, payload = (rest[:2], rest[2:]) if qos else (b"", rest)
        if qos == 3 or (qos and len(number) < 2):
            raise ValueError("not a message")
        confirm = client.owe(mqtt.packet(_PUBACK if qos == 1 else _PUBREC, number)) if qos else None
        self._deliver(client.login.user, topic, payload, confirm)
