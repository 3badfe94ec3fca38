"""A client that hears all that a broker lets it."""

import re
import threading

import paho.mqtt.client as paho


class Listener:
    def __init__(self, port, login=None):
        self.messages = []
        subscribed = threading.Event()
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        if login:
            client.username_pw_set(*login)
        client.on_connect = lambda *_: client.subscribe("#")
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _client, _user, message: self.messages.append(message)
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", port)
        client.loop_start()
        assert subscribed.wait(30)

    def on(self, pattern):
        found = (m for m in list(self.messages) if paho.topic_matches_sub(pattern, m.topic))
        return [message.payload.decode() for message in found]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


def listening(site, kind="mosquitto"):
    login = re.findall(r": (\S+)", site.cli("broker-login")) if kind == "embedded" else None
    return site.closing(Listener(site.port, login))
