from hypothesis import given
from hypothesis import strategies as st

from grainlet._packets import Packets
from grainwire.links import packets


class Port:
    def __init__(self, incoming=b""):
        self.incoming, self.written = incoming, b""

    def readinto(self, buffer, at):
        taken, self.incoming = self.incoming[: len(buffer) - at], self.incoming[len(buffer) - at :]
        buffer[at : at + len(taken)] = taken
        return len(taken)

    def write(self, buffer, start, end):
        self.written += buffer[start:end]
        return end - start


def from_board(datagram):
    port = Port()
    Packets(port).send(datagram)
    return port.written


@given(
    st.binary(max_size=1100) | st.integers(240, 1100).map(lambda n: b"x" * n), st.integers(1, 99)
)
def test_the_boards_packets_are_read(datagram, piece):
    decoder, data = packets.Decoder(), from_board(datagram)
    items = [i for at in range(0, len(data), piece) for i in decoder.feed(data[at : at + piece])]
    assert items == [datagram]


@given(st.binary(max_size=256) | st.just(b"\x03" * 256))
def test_the_gateways_packets_are_read_and_hold_nothing_that_a_repl_obeys(datagram):
    """Field case: micropython/micropython 6846, 0x03 interrupts."""
    data = packets.encode(datagram)
    assert not set(data) & {1, 2, 3, 4, 5, 6, 10, 13, 17, 19}
    board = Packets(Port(data))
    assert datagram in (board.receive(), board.receive())


def test_prints_and_noise_between_packets():
    decoder = packets.Decoder()
    data = b"21.5 \xc2\xb0C\r\n\x1b[2Jok\r\n" + from_board(b"a") + b"\xfe\xff" + from_board(b"b")
    assert decoder.feed(data) == ["21.5 °C", "[2Jok", b"a", None, b"b"]
    assert decoder.feed(b"Traceback:\r\nOSError\r\n>>> ") == []
    assert decoder.pause() == ["Traceback:", "OSError", ">>> "]
    assert decoder.feed("\x1b]0;🐍code.py | 9.2.1\x1b\\Hello\r\n\0".encode()) == ["Hello"]


def test_endless_noise_is_not_kept():
    decoder = packets.Decoder()
    for _ in range(100):
        decoder.feed(b"\xff" * 1000)
    assert len(decoder._held) <= 8192
    assert decoder.feed(from_board(b"a"))[-1] == b"a"
