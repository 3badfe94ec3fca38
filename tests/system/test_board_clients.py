"""The embedded broker, as a board's firmware that is not grainlet would use it."""

import json
import socket

import paho.mqtt.client as paho
import pytest

from grainwire.links import mqtt_packets as mqtt
from support import reference
from support.site import wait_for

UP, DOWN = "grainwire/boiler/up", "grainwire/boiler/down"


@pytest.fixture
def board(site):
    site.gateway()
    config = json.loads(site.enrol("boiler").read_text())
    key, device = bytes.fromhex(config["key"]), bytes.fromhex(config["device"])
    return config | {"hello": reference.frame(key, device, b"bootboot", 1000)}


def connected(site, board, client_id="own", keep_alive_s=0):
    link = socket.create_connection(("127.0.0.1", site.port), timeout=20)
    site._cleanup.callback(link.close)
    fields = map(mqtt.field, (client_id, "a/will", "gone", board["user"], board["password"]))
    link.sendall(mqtt.packet(0x10, b"\0\4MQTT\4\xc6\0" + bytes([keep_alive_s]) + b"".join(fields)))
    assert link.recv(9) == b"\x20\2\0\0"
    return link


def is_closed(link):
    try:
        return link.recv(9) == b""
    except ConnectionResetError:
        return True


def test_paho_hears_its_own_acks_at_every_qos_and_nothing_else(site, board):
    other = json.loads(site.enrol("other").read_text())
    heard, granted = [], []
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = lambda _c, _u, message: heard.append(message.topic)
    client.on_subscribe = lambda _c, _u, _i, codes, _p: granted.extend(code.value for code in codes)
    client.on_unsubscribe = lambda *_: granted.clear()
    client.username_pw_set(board["user"], board["password"])
    client.connect("127.0.0.1", site.port)
    client.loop_start()
    site._cleanup.callback(client.loop_stop)
    client.subscribe([("#", 0), (DOWN, 1), ("grainwire/other/down", 0)])
    assert wait_for(lambda: granted) == [0x80, 0, 0x80]
    theirs = reference.frame(*(bytes.fromhex(other[k]) for k in ("key", "device")), b"b" * 8, 1)
    client.publish("grainwire/other/up", theirs)
    for qos in range(3):
        sent = client.publish(UP, board["hello"], qos)
        sent.wait_for_publish(20)
        assert sent.is_published()
    wait_for(lambda: heard == [DOWN] * 3)
    client.unsubscribe(DOWN)
    wait_for(lambda: not granted)
    for _ in range(2):  # an ack of the first would come before the second is confirmed
        client.publish(UP, board["hello"], 1).wait_for_publish(20)
    assert heard == [DOWN] * 3
    assert {d["name"] for d in site.status()["devices"] if d["seen_ms"]} == {"boiler"}


def test_connections_end_when_replaced_silent_or_revoked(site, board):
    lost, quiet = connected(site, board), connected(site, board, "quiet", keep_alive_s=1)
    link = connected(site, board)
    assert is_closed(lost) and is_closed(quiet)
    link.sendall(b"\xc0\0")
    assert link.recv(9) == b"\xd0\0"
    site.cli("device", "revoke", "boiler")
    assert is_closed(link)


def test_a_bad_packet_ends_only_its_own_connection(site, board):
    bystander = connected(site, board, "bystander")
    for bad in (
        b"\x30\xff\xff\xff\x7f",  # too large
        b"\x30\x80\x80\x80\x80",  # a length with no end
        b"\x30\3\0\x09t",  # a topic cut short
        b"\x30\3\0\1\xff",  # not UTF-8
        b"\x32\3\0\1t",  # QoS 1 with no number
        b"\x36\5\0\1t\0\1",  # QoS 3
        b"\x82\2\0\1",  # a subscription to nothing
        b"\x10\0",  # a second CONNECT
        b"\xe0\0",  # DISCONNECT
    ):
        link = connected(site, board)
        link.sendall(bad)
        assert is_closed(link), bad
    bystander.sendall(b"\xc0\0")
    assert bystander.recv(9) == b"\xd0\0"


def test_mqtt_3_1_is_told_of_the_version(site, board):
    with socket.create_connection(("127.0.0.1", site.port), timeout=20) as link:
        link.sendall(mqtt.packet(0x10, b"\0\6MQIsdp\3\2\0\0\0\0\0"))
        assert link.recv(9) == b"\x20\2\0\1"
    assert "3.1.1" in str(site.status()["rejected"])
