"""The outlets' own connection to the broker, so that they never queue before a board's ack."""

import logging
import re
import ssl
import threading
from collections.abc import Callable
from typing import Any

import paho.mqtt.client as paho

from ...links import guests
from ...links.address import BrokerUrl, parse_broker
from ...links.certificate import certificate
from ...links.mqtt import make_client
from ...service.control import live_state
from ...service.gateway import Settings
from ...store.keys import Keys

_MAX_UNSENT = 2000
_KEEP_ALIVE_S = 15
_RETRY_S = 0.5
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_log = logging.getLogger(__name__)


class Publisher:
    def __init__(self, settings: Settings, keys: Keys) -> None:
        self.connections = 0  # a broker that has restarted may have forgotten what it retained
        self.will: tuple[str, str] | None = None
        self.listeners: dict[str, Callable[[paho.MQTTMessage], None]] = {}  # by topic filter
        self._settings, self._keys = settings, keys
        self._client: paho.Client | None = None
        self._connected = False
        self._queued = self._sent = 0
        self._trouble = ""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._connect, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(1)
        if client := self._client:
            if self.will:
                self.publish(*self.will, retain=True)
            client.disconnect()
            stopper = threading.Thread(target=client.loop_stop, daemon=True)
            stopper.start()
            stopper.join(2)  # a frozen broker must not hold up the stop

    def room(self) -> int:
        """For how many messages: none while the broker is away, or does not read."""
        return max(0, _MAX_UNSENT - (self._queued - self._sent)) if self._connected else 0

    def publish(self, topic: str, payload: str, *, retain: bool = False, qos: int = 0) -> None:
        if self._client and self._connected:
            self._queued += 1
            self._client.publish(topic, payload, qos, retain)

    def _connect(self) -> None:
        """The first connection is made here; paho makes the rest."""
        while not self._stopping.is_set():
            try:
                if (url := self._settings.broker or self._embedded()) is not None:
                    client = self._new_client(url)
                    client.connect(*url.endpoint, keepalive=_KEEP_ALIVE_S)
                    self._client = client
                    client.loop_start()
                    return
            except OSError as error:
                self._report(error.strerror or str(error))
            self._stopping.wait(_RETRY_S if self._trouble else 0.05)

    def _embedded(self) -> BrokerUrl | None:
        """Only the running broker knows its port, where that was left to the system."""
        links = (live_state(self._settings.data) or {}).get("links", ())
        found = re.search(r"embedded broker on (\S+)", "\n".join(links))
        if not found:
            return None
        url = parse_broker(found[1])
        host = _LOOPBACK.get(url.endpoint.host, url.endpoint.host)
        return BrokerUrl(url.endpoint._replace(host=host), url.secure, guests.OUTLET)

    def _new_client(self, url: BrokerUrl) -> paho.Client:
        settings = self._settings
        if settings.broker:
            client = make_client(url, settings.broker_password, settings.broker_ca, "")
        else:
            password = guests.password(self._keys, guests.OUTLET)
            client = make_client(url._replace(secure=False), password, None, "")
            if url.secure:
                context = ssl.create_default_context(cadata=certificate(self._keys))
                context.check_hostname = False
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
                client.tls_set_context(context)
        if self.will:
            client.will_set(*self.will, retain=True)
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_publish = self._on_publish
        client.on_message = self._on_message
        client.reconnect_delay_set(1, 2)
        return client

    def _on_connect(self, client: paho.Client, _user: Any, _flags: Any, code: Any, _: Any) -> None:
        if code.is_failure:
            self._report(f"refused: {code}")
            return
        for topic in self.listeners:
            client.subscribe(topic)
        self._sent, self._trouble, self._connected = self._queued, "", True
        self.connections += 1

    def _on_disconnect(self, *_: Any) -> None:
        self._connected = False

    def _on_publish(self, *_: Any) -> None:
        self._sent += 1

    def _on_message(self, _client: Any, _user: Any, message: paho.MQTTMessage) -> None:
        for wanted, listener in self.listeners.items():
            if paho.topic_matches_sub(wanted, message.topic):
                listener(message)

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            _log.warning("cannot publish to the broker yet: %s", trouble)
        self._trouble = trouble
