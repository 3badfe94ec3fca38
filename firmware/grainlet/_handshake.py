"""The client's side of a DTLS 1.2 handshake with a pre-shared key. It does no I/O."""

from struct import pack

from ._runtime import BRIEF, WORKED, const, quickest
from ._sha256 import Hmac, digesting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator

CHANGE_CIPHER = const(20)
HANDSHAKE = const(22)

_CLIENT_HELLO = const(1)
_SERVER_HELLO = const(2)
_VERIFY_REQUEST = const(3)
_SERVER_KEY_EXCHANGE = const(12)
_HELLO_DONE = const(14)
_CLIENT_KEY_EXCHANGE = const(16)
_FINISHED = const(20)

_DTLS_1_2 = b"\xfe\xfd"
_SUITE = b"\xc0\xa4"
_MAX_MESSAGE = const(300)


def expanding(hmac: Hmac, seed: bytes, length: int) -> "Generator[int, None, bytes]":
    """TLS 1.2's P_SHA256, in steps. The seed starts with its label."""
    out = b""
    chain = seed
    while len(out) < length:
        yield from hmac.tagging(chain)
        chain = hmac.tag
        yield from hmac.tagging(chain + seed)
        out += hmac.tag
        yield BRIEF
    return out[:length]


def _message(kind: int, number: int, body: bytes) -> bytes:
    return pack(">BBHH3sBH", kind, 0, len(body), number, b"", 0, len(body)) + body


class Handshake:
    """`flight` is what to send, as content types and contents.

    When the server has had its say, `steps` make the `keys` and the last flight.
    """

    def __init__(self, identity: bytes, secret: bytes, random: bytes) -> None:
        self._identity = identity
        self._secret = secret
        self._random = random
        self._server_random = self._fragment = self._expected = self.keys = b""
        self._sent = self._received = 0  # messages
        self.steps: Iterator[int] | None = None
        self._hello(b"\x00")

    def take(self, data: bytes) -> None:
        """Messages count only in order. The rest comes again when the server retransmits."""
        while len(data) >= 12 and not (self.steps or self.keys):
            kind, number = data[0], data[4] << 8 | data[5]
            length, offset, size = (int.from_bytes(data[at : at + 3], "big") for at in (1, 6, 9))
            fragment, data = data[12 : 12 + size], data[12 + size :]
            if number != self._received or length > _MAX_MESSAGE or offset > len(self._fragment):
                continue
            self._fragment += fragment[len(self._fragment) - offset :]
            if len(self._fragment) >= length:
                body, self._fragment = self._fragment[:length], b""
                self._received += 1
                self._transcript += _message(kind, number, body)
                self._take_message(kind, body)

    def check_finished(self, content: bytes) -> None:
        differs = quickest("_entries").differs
        if len(content) != len(self._expected) or differs(self._expected, content, 0, len(content)):
            raise OSError("the DTLS handshake was tampered with")

    def _hello(self, cookie: bytes) -> None:
        # The second suite is the signal that we never renegotiate (RFC 5746).
        offer = b"\x00\x04" + _SUITE + b"\x00\xff\x01\x00"
        self._transcript = b""
        hello = self._next_message(
            _CLIENT_HELLO, _DTLS_1_2 + self._random + b"\x00" + cookie + offer
        )
        self.flight = [(HANDSHAKE, hello)]

    def _next_message(self, kind: int, body: bytes) -> bytes:
        message = _message(kind, self._sent, body)
        self._sent += 1
        self._transcript += message
        return message

    def _take_message(self, kind: int, body: bytes) -> None:
        if kind == _VERIFY_REQUEST and self._received == 1 and len(body) > 2:
            self._hello(body[2:])
        elif kind == _SERVER_HELLO and not self._server_random and len(body) >= 38:
            at = 35 + body[34]
            if body[:2] != _DTLS_1_2 or body[at : at + 3] != _SUITE + b"\x00":
                raise OSError("the gateway chose another DTLS version or suite")
            self._server_random = body[2:34]
        elif kind == _HELLO_DONE and self._server_random:
            self.steps = self._finishing()
        elif kind != _SERVER_KEY_EXCHANGE or not self._server_random or self._received > 3:
            raise OSError("the DTLS handshake is out of order")

    def _finishing(self) -> "Iterator[int]":
        ours, theirs = self._random, self._server_random
        size = pack(">H", len(self._secret))
        premaster = size + bytes(len(self._secret)) + size + self._secret
        if len(premaster) > 64:  # as HMAC does with a long key
            premaster = yield from digesting(premaster)
        master = Hmac((yield from expanding(Hmac(premaster), b"master secret" + ours + theirs, 48)))
        keys = yield from expanding(master, b"key expansion" + theirs + ours, 40)
        identity = pack(">H", len(self._identity)) + self._identity
        exchange = self._next_message(_CLIENT_KEY_EXCHANGE, identity)
        proof = yield from self._proving(master, b"client finished")
        finished = self._next_message(_FINISHED, proof)
        proof = yield from self._proving(master, b"server finished")
        yield WORKED
        self._expected = _message(_FINISHED, self._received, proof)
        self.keys = keys
        self.flight = [(HANDSHAKE, exchange), (CHANGE_CIPHER, b"\x01"), (HANDSHAKE, finished)]

    def _proving(self, master: Hmac, label: bytes) -> "Generator[int, None, bytes]":
        return (yield from expanding(master, label + (yield from digesting(self._transcript)), 12))
