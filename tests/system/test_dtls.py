"""Both DTLS ends against `openssl`, and our own client against loss and tampering."""

import os
import random
import socket
import struct
import zlib

import pytest
from cobs import cobs

from grainlet import _dtls
from grainwire.links import packets
from grainwire.links.dtls import NO_SESSION, DtlsServer
from processes import free_port
from support.needs import program
from support.site import wait_for

KEY = bytes(range(32))
IDENTITY = b"board-1"
CIPHERS = ["PSK-AES128-CCM", "PSK-AES128-GCM-SHA256", "PSK-AES128-CBC-SHA256"]


class Datagrams(list):
    def __init__(self):
        self.room = memoryview(bytearray(1120))

    def send(self, datagram):
        self.append(bytes(datagram))

    def send_from_room(self, start, end):
        self.send(self.room[start:end])


class Client(_dtls.Client):
    """Does all the arithmetic that a datagram sets off."""

    def receive(self, datagram):
        data = super().receive(datagram)
        while self.worked:
            super().receive(None)
        return data


def client_of(key=KEY):
    sent = Datagrams()
    client = Client(sent, IDENTITY, key, os.urandom(12))
    client.open()
    return client, sent


@pytest.fixture
def udp():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as made:
        made.bind(("127.0.0.1", 0))
        made.settimeout(0.05)
        yield made


def served_to_openssl(site, udp, cipher):
    options = f"-dtls1_2 -psk {KEY.hex()} -psk_identity board-1 -cipher {cipher} -quiet"
    peer = site.start(
        program("openssl"),
        "s_client",
        "-connect",
        f"127.0.0.1:{udp.getsockname()[1]}",
        *options.split(),
    )
    peer.popen.stdin.write(b"ping\n")
    peer.popen.stdin.flush()
    udp.settimeout(20)
    udp.connect(udp.recvfrom(1, socket.MSG_PEEK)[1])
    server = DtlsServer({IDENTITY: KEY}.get, udp.send, print)
    assert wait_for(lambda: server.receive(udp.recv(2048))) == [b"ping\n"]
    return server, peer


@pytest.mark.parametrize("cipher", CIPHERS)
def test_the_gateways_end_against_openssl(site, udp, cipher):
    server, peer = served_to_openssl(site, udp, cipher)
    server.send(b"pong\n")
    assert peer.expect("pong") and server.identity == IDENTITY


@pytest.mark.parametrize("loss", [0, 0.25])
@pytest.mark.parametrize("extra", ["", "-psk_hint " + "h" * 120 + " -mtu 256"])
def test_our_client_against_openssl_with_cookies(site, udp, loss, extra):
    port = free_port()
    options = (
        f"-dtls1_2 -nocert -psk {KEY.hex()} -psk_identity board-1 -cipher PSK-AES128-CCM {extra}"
    )
    peer = site.start(
        program("openssl"), "s_server", "-listen", "-accept", f"127.0.0.1:{port}", *options.split()
    )
    peer.expect("ACCEPT")
    udp.connect(("127.0.0.1", port))
    client, sent = client_of()
    chance = random.Random(3)
    heard = []

    def pump():
        while sent:
            datagram = sent.pop(0)
            if client.established or chance.random() >= loss:
                udp.send(datagram)
        try:
            heard.append(udp.recv(2048))
        except TimeoutError:
            return client.receive(None)
        return client.receive(heard[-1] if client.established or chance.random() >= loss else None)

    wait_for(lambda: pump() or client.established, 90)
    assert heard[0][13] == 3  # it began by asking for a cookie
    client.send(bytearray(b"ping " * 200 + b"\n"), 1001)
    pump()
    assert peer.expect("ping") == "ping " * 200 + "\n"
    peer.popen.stdin.write(b"pong\n")
    peer.popen.stdin.flush()
    assert wait_for(pump) == b"pong\n"


class Pair:
    def __init__(self, key=KEY, carry=lambda datagram: datagram):
        self.client, self.up = client_of(key)
        self.down, self.rejected, self.carry = [], [], carry
        self.server = DtlsServer({IDENTITY: KEY}.get, self.down.append, self.rejected.append)

    def pump(self):
        self.server.tick()
        self.client.receive(None)
        while self.up or self.down:
            if self.up:
                self.server.receive(self.carry(self.up.pop(0)))
            if self.down:
                self.client.receive(self.carry(self.down.pop(0)))
        return self.client.established

    def records(self, count):
        for number in range(count):
            self.server.send(b"%d" % number)
        return self.down


@pytest.mark.parametrize("lost", range(6))
def test_the_handshake_survives_the_loss_of_any_one_datagram(lost):
    count = iter(range(9999))
    pair = Pair(carry=lambda datagram: b"" if next(count) == lost else datagram)
    wait_for(pair.pump)
    assert pair.server.identity == IDENTITY


def test_a_record_counts_once_within_the_replay_window():
    pair = Pair()
    assert pair.pump()
    records = pair.records(100)
    order = [5, 3, 5, 3, 4, 32, 6, 6, 4, 0, 1, 99, 67, 68, 68, 99]
    taken = [pair.client.receive(records[number]) for number in order]
    assert [int(data) for data in taken if data] == [5, 3, 4, 32, 6, 1, 99, 68]


def test_a_changed_record_is_dropped_and_moves_no_window():
    pair = Pair()
    assert pair.pump()
    (record,) = pair.records(1)
    for at in range(len(record)):
        changed = bytearray(record)
        changed[at] ^= 0x10
        assert pair.client.receive(bytes(changed)) is None
    clear = struct.pack(">B2sH6sH", 23, b"\xfe\xfd", 0, bytes(6), 3) + b"ack"
    assert pair.client.receive(clear) is None
    assert pair.client.receive(record) == b"0"


def test_no_session_comes_of_a_wrong_key_or_a_changed_handshake():
    pair = Pair(key=bytes(32))
    assert not pair.pump() and pair.rejected == ["wrong key"] and pair.server.identity is None
    pair = Pair(carry=lambda d: d[:30] + bytes([d[30] ^ 1]) + d[31:] if d[13:14] == b"\x02" else d)
    assert not pair.pump() and pair.server.identity is None


def test_a_hello_is_sent_again_ever_more_slowly(monkeypatch):
    now = [0]
    monkeypatch.setattr(_dtls.system, "ticks_ms", lambda: now[0])
    client, sent = client_of()
    moments = []
    for now[0] in range(0, 8000, 100):
        sent.clear()
        client.receive(None)
        moments += now * len(sent)
    assert moments == [1000, 3000, 7000]


def test_hellos_that_cross_are_not_taken_for_a_wrong_key():
    pair = Pair()
    pair.server.receive(client_of()[1].pop())  # from before the board's reset; its answer waits
    assert not pair.pump() and pair.rejected == []
    pair.client.open()
    assert pair.pump() and pair.rejected == []


def test_a_new_handshake_takes_over_only_by_succeeding():
    pair = Pair()
    assert pair.pump()
    live = pair.client
    pair.client, pair.up = client_of(bytes(32))
    assert not pair.pump() and pair.rejected == ["wrong key"]
    assert live.receive(pair.records(1).pop()) == b"0"
    pair.client, pair.up = client_of()
    assert pair.pump()
    (record,) = pair.records(1)
    assert (live.receive(record), pair.client.receive(record)) == (None, b"0")


def forgeries(chance):
    """Datagrams that take no key to make: hellos, alerts, nothing at all, and sealed noise."""
    yield b""
    yield client_of()[1].pop()
    for kind in (20, 21, 22, 23, 99):
        for epoch in (0, 1, 2):
            for length in (0, 2, 7, 16, 23, 24, 48, 64, 80):
                body = b"\x02\x28" if length == 2 else chance.randbytes(length)
                number = chance.choice([1, 2, 9, 1 << 20])
                yield struct.pack(">B2sHHIH", kind, b"\xfe\xfd", epoch, 0, number, length) + body


@pytest.mark.parametrize("cipher", CIPHERS)
def test_nothing_unauthenticated_ends_the_gateways_session(site, udp, cipher):
    server, peer = served_to_openssl(site, udp, cipher)
    for datagram in forgeries(random.Random(1)):
        assert server.receive(datagram) == [] and server.identity == IDENTITY
    server.send(b"pong\n")
    assert peer.expect("pong")
    peer.popen.stdin.write(b"again\n")
    peer.popen.stdin.flush()
    assert wait_for(lambda: server.receive(udp.recv(2048))) == [b"again\n"]


@pytest.mark.parametrize("runtime", ["micropython", "micropython-1.28"])
def test_nothing_unauthenticated_ends_a_boards_session(site, runtime):
    forged = {end: [] for end in (0, 1)}

    def carry(end, data):
        whole = data.endswith(b"\0") and len(data) > 1
        more = [forged[end].pop() for _ in range(min(3, len(forged[end]))) if whole]
        return data + b"".join(map((packets.encode, from_board)[end], more))

    def from_board(datagram):
        return b"\0" + cobs.encode(datagram + zlib.crc32(datagram).to_bytes(4, "big")) + b"\0"

    ends = site.cable(carry).ends
    site.gateway("--serial", ends[0])
    source = """
        counter.record_scaled(0)
        assert node.flush(30000)
        before = node.status()["reconnects"]
        print("connected")
        sys.stdin.readline()
        for value in range(1, 60):
            counter.record_scaled(value)
            assert node.flush(30000)
        assert node.status()["reconnects"] == before, node.status()
    """
    board = site.board(site.enrol("b", f"serial:{ends[1]}"), source, runtime)
    board.expect("connected")
    forged |= {end: list(forgeries(random.Random(end))) for end in (0, 1)}
    board.popen.stdin.write(b"\n")
    board.popen.stdin.flush()
    board.finish()
    assert forged == {0: [], 1: []} and site.values() == list(range(60))


def test_a_restarted_gateway_says_that_it_has_no_session():
    pair = Pair()
    assert pair.pump()
    pair.client.send(bytearray(b"frame"), 5)
    answers = []
    assert DtlsServer({}.get, answers.append, pytest.fail).receive(pair.up.pop()) == []
    assert answers == [NO_SESSION]


def test_micropythons_own_tls_is_chosen_only_where_it_has_pre_shared_keys(site):
    config = site.enrol("boiler", "serial:/dev/null")
    source = "print([name for name in sys.modules if name.endswith(('_dtls', 'mbedtls'))])"
    assert "mbedtls" in site.board(config, source, "micropython").finish()
    assert site.board(config, source, "micropython-1.28").finish() == "['grainlet._dtls']\n"
    without_aes = site.board(config, source, "micropython-32")
    assert without_aes.expect("cryptolib") and without_aes.popen.wait() == 1
