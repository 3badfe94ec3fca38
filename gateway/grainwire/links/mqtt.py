"""The gateway as a client of the user's own broker."""

import logging
import socket
import ssl
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from ..ingest.foreign.messages import Message
from ..ingest.reception import Reception
from ..oms.errors import GrainwireError
from . import topics
from .address import BrokerUrl
from .subscriptions import Subscriptions
from .tls import client_context

_KEEP_ALIVE_S = 10
_RETRY_S = 0.5
_LOOK_S = 0.2  # for devices that were added or revoked
_ANSWER_S, _PAUSE_S = 2, 0.01
_QUIET_S = 0.5  # after which a broker is taken to have sent all that it has retained
_log = logging.getLogger(__name__)


def make_client(url: BrokerUrl, password: str | None, ca: Path | None, name: str) -> paho.Client:
    # A lasting session makes the broker hold plain devices' grains while the gateway is away.
    client = paho.Client(CallbackAPIVersion.VERSION2, name, clean_session=not name)
    if url.user:
        client.username_pw_set(url.user, password)
    if url.secure:
        try:
            client.tls_set_context(client_context(ca))
        except OSError as error:
            raise GrainwireError(f"cannot use {ca} as a CA file: {error.strerror}") from error
    return client


class BrokerClient:
    def __init__(
        self,
        reception: Reception,
        data: Path,
        url: BrokerUrl,
        password: str | None,
        ca: Path | None,
        name: str,
    ) -> None:
        self.ready = False
        self.failure: str | None = None  # a mistake in the settings, which waiting will not cure
        self._reception = reception
        self._url = url
        self._trouble: str | None = "not connected yet"
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, daemon=True)
        self._client = client = make_client(url, password, ca, name)
        self.subscriptions = Subscriptions(client, reception.roster, data)
        self._connection = 0  # counts them
        client.manual_ack_set(True)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_disconnect = self._on_disconnect
        client.on_socket_open = _no_delay
        client.reconnect_delay_set(1, 2)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(1)
        self._client.disconnect()
        stopper = threading.Thread(target=self._client.loop_stop, daemon=True)
        stopper.start()
        stopper.join(2)  # a frozen broker must not hold up the stop

    def describe(self) -> str:
        return f"broker {self._url}" + (f" ({self._trouble})" if self._trouble else "")

    def catch_up(self) -> None:
        """Subscribe for a device that has just been added, and wait a little for the answer."""
        deadline = time.monotonic() + _ANSWER_S
        if not self._trouble:
            self.subscriptions.follow()
            while self.subscriptions.is_waiting and time.monotonic() < deadline:
                time.sleep(_PAUSE_S)

    def ask_for_announcements(self, prefix: str, longest_s: float) -> None:
        """Only now, since some brokers hang up on a client that asks for more than it may have."""
        if self._trouble:
            raise GrainwireError(f"the gateway cannot ask {self._url}: {self._trouble}")
        announcements, asked_at = self._reception.announcements, time.monotonic()
        if not self.subscriptions.add_discovery(prefix):
            return
        while (now := time.monotonic()) < asked_at + longest_s:
            if self.subscriptions.is_waiting:
                announcements.heard_at = now
            elif now > max(asked_at, announcements.heard_at) + _QUIET_S:
                return
            time.sleep(_PAUSE_S)

    def _keep_connected(self) -> None:
        """The first connection is made here, where its error can be seen; paho makes the rest."""
        while not self._stopping.is_set():
            try:
                self._client.connect(*self._url.endpoint, keepalive=_KEEP_ALIVE_S)
            except ssl.SSLCertVerificationError as error:
                reason = f"its certificate is not trusted: {error.verify_message}"
                self.failure = f"{self._url}: {reason}; give its CA with --broker-ca"
                return
            except OSError as error:
                self._report(error.strerror or str(error))
                self._stopping.wait(_RETRY_S)
            else:
                self._client.loop_start()
                break
        while not self._stopping.wait(_LOOK_S):
            if not self._trouble:
                self.subscriptions.follow()

    def _on_connect(
        self, client: paho.Client, _user: Any, _flags: Any, code: ReasonCode, _: Any
    ) -> None:
        if not code.is_failure:
            self.subscriptions.follow(afresh=True)  # first, so that `ready` covers these too
            client.subscribe([(topics.FRAMES, 0), (topics.BARE_GRAINS, 1)])
        elif self.ready or code == "Server unavailable":
            self._report(f"refused: {code}")
        else:
            self.failure = f"{self._url} refused the login: {code}"

    def _on_subscribe(
        self, _client: Any, _user: Any, number: int, codes: list[ReasonCode], _: Any
    ) -> None:
        if self.subscriptions.take_answer(number, [code.is_failure for code in codes]):
            return
        if codes[0].is_failure:
            self.failure = f"{self._url} does not let the gateway subscribe to {topics.FRAMES}"
            return
        if self.ready:
            _log.info("connected to %s again", self._url)
        self.ready = True
        self._trouble = None

    def _on_disconnect(self, *_: Any) -> None:
        self._connection += 1
        if not (self._stopping.is_set() or self.failure):
            self._report("the connection was lost")

    def _on_message(self, client: paho.Client, _user: Any, message: paho.MQTTMessage) -> None:
        # A broker that uses Nagle's algorithm, as mosquitto does, holds the next frame until TCP
        # has acknowledged this one, which Linux would put off for 40 ms.
        if hasattr(socket, "TCP_QUICKACK") and isinstance(link := client.socket(), socket.socket):
            with suppress(OSError):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        confirm = partial(self._confirm, self._connection, message.mid) if message.qos else None
        payload = bytes(message.payload)
        if topics.is_ours(topic := message.topic):
            topics.deliver(self._reception, topic, payload, self._publish, confirm)
        else:
            foreign = Message(payload, topic, bool(message.retain))
            topics.deliver_foreign(self._reception, foreign, confirm)

    def _confirm(self, connection: int, number: int) -> None:
        """On a later connection the broker sends it again, and the number may be another's."""
        if connection == self._connection:
            self._client.ack(number, 1)

    def _publish(self, topic: str, payload: bytes) -> None:
        self._client.publish(topic, payload)

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            _log.warning("broker %s: %s; trying again", self._url, trouble)
        self._trouble = trouble


def _no_delay(_client: Any, _user: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
