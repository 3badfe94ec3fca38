import struct
from binascii import crc32

from rig import DEVICE, Random, each_version, raises

from grainlet._packets import Packets
from grainlet._runtime import load


class Pipe:
    """A port or a socket that gives and takes a few bytes at a time."""

    window = 0
    wifi = None

    def __init__(self, *_):
        self.incoming = self.written = b""
        self.burst = 7

    def open(self):
        pass

    def connected(self):
        return True

    def readinto(self, buffer, at=0):
        count = min(self.burst, len(buffer) - at, len(self.incoming))
        buffer[at : at + count] = self.incoming[:count]
        self.incoming = self.incoming[count:]
        return count

    def write(self, buffer, start, end):
        end = min(end, start + self.burst)
        self.written += bytes(buffer[start:end])
        return end - start


class _Net:
    Stream = Pipe


def received(link, pipe):
    found = []
    for _ in range(len(pipe.incoming) + 200):
        message = link.receive()
        if message is not None:
            found.append(message)
    return found


def escaped(packet):
    for byte in (0x7D, 3, 4, 10, 13):
        packet = packet.replace(bytes((byte,)), bytes((0x7D, byte ^ 0x20)))
    return packet


def packet_of(datagram):
    pipe = Pipe()
    packets = Packets(pipe)
    assert packets.send(datagram)
    while not packets.drained():
        packets.drain()
    assert pipe.written.count(b"\x00") == 2
    return pipe.written


def check_packets_come_back_around_the_cobs_limits():
    random = Random(4)
    datagrams = [b"", b"\x00", b"\x00" * 9, b"\x03\x04\n\r}", random.bytes(300)]
    datagrams += [b"\x01" * length for length in range(248, 257)] + [b"\x01" * 254 + b"\x00"]
    streams = set()
    for _ in each_version("_bytes", load("_packets"), "_cobs"):
        for burst in (1, 7, 999):
            pipe = Pipe()
            pipe.burst = burst
            pipe.incoming = b"".join(escaped(packet_of(datagram)) for datagram in datagrams)
            streams.add(pipe.incoming + packet_of(b"\x01" * 1120) + packet_of(bytes(1120)))
            assert received(Packets(pipe), pipe) == datagrams
    assert len(streams) == 1


def check_a_packet_is_its_datagram_and_checksum_in_cobs():
    assert packet_of(b"a\x00b") == b"\x00\x02a\x06b" + struct.pack(">I", crc32(b"a\x00b")) + b"\x00"


def check_framing_recovers_at_the_next_delimiter():
    """Field case: micropython/micropython 17236, UART bytes dropped."""
    random = Random(5)
    good = escaped(packet_of(random.bytes(130)))
    pipe = Pipe()
    pipe.incoming = good[:30] + good[70:] + random.bytes(900) + b"text\r\n" + good
    assert [len(datagram) for datagram in received(Packets(pipe), pipe)] == [130]


def mqtt_link():
    module = load("_mqtt")
    module.load = lambda _name: _Net
    try:
        config = {"link": "mqtt://h", "name": "b", "device": DEVICE, "user": "u", "password": "p"}
        link = module.Link(config, None)
    finally:
        module.load = load
    link.open()
    return link, link._stream


def publish(payload):
    length = 18 + len(payload)
    head = bytes((0x30, length) if length < 128 else (0x30, length & 127 | 128, length >> 7))
    return head + b"\x00\x10grainwire/b/down" + payload


def check_mqtt_in_pieces_and_past_what_is_too_long():
    link, pipe = mqtt_link()
    pipe.incoming = b"\x20\x02\x00\x00\x90\x03\x00\x01\x00"
    pipe.incoming += publish(b"a" * 92) + publish(b"x" * 3000) + b"\xd0\x00" + publish(b"b" * 124)
    assert received(link, pipe) == [b"a" * 92, b"b" * 124]
    assert pipe.written.startswith(b"\x10\x27\x00\x04MQTT\x04\xc2")
    assert link.ready()
    for length, head in ((102, b"\x30\x76"), (1024, b"\x30\x90\x08")):
        pipe.written = b""
        link.send(bytearray(b"f" * 1024), length)
        assert not link.ready()
        received(link, pipe)
        assert pipe.written == head + b"\x00\x0egrainwire/b/up" + b"f" * length


def check_mqtt_refusals_are_named():
    for answer, words in (
        (b"\x20\x02\x00\x05", "login"),
        (b"\x90\x03\x00\x01\x80", "subscription"),
        (b"\x30\xff\xff\xff\xff\xff", "does not speak MQTT"),
    ):
        link, pipe = mqtt_link()
        pipe.incoming = answer
        raises(OSError, link.receive, words)


def check_no_more_is_written_than_a_pico_w_can_hold():
    link, pipe = mqtt_link()
    pipe.window = 4500
    pipe.burst = 2000
    pipe.incoming = b"\x90\x03\x00\x01\x00"
    received(link, pipe)
    for length in (102, 1024, 240):
        pipe.written = b""
        while link.ready():
            link.send(bytearray(1024), length)
            link.receive()
        assert 0 < len(pipe.written) < 4500 and pipe.written.count(b"\xc0\x00") == 1
        for _ in range(2):  # the answer to that ping, and to one that the answer sets off
            pipe.incoming = b"\xd0\x00"
            received(link, pipe)
            assert link.ready()
