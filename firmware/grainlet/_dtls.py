"""A DTLS 1.2 client with one suite, TLS_PSK_WITH_AES_128_CCM (RFC 6347, 4279, 6655).

It serves only where the runtime has no DTLS with pre-shared keys. It has not been audited.
"""

from struct import pack, pack_into, unpack_from

from ._ccm import Ccm
from ._ring import TICKS
from ._runtime import const, system
from ._sha256 import derive, differs, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ._packets import Packets

_CHANGE_CIPHER = const(20)
_ALERT = const(21)
_HANDSHAKE = const(22)
_DATA = const(23)

_CLIENT_HELLO = const(1)
_SERVER_HELLO = const(2)
_VERIFY_REQUEST = const(3)
_SERVER_KEY_EXCHANGE = const(12)
_HELLO_DONE = const(14)
_CLIENT_KEY_EXCHANGE = const(16)
_FINISHED = const(20)

_VERSION = b"\xfe\xfd"
_SUITE = b"\xc0\xa4"
_MAX_MESSAGE = const(300)
_RETRANSMIT_MS = const(1000)
_REPLAY_WINDOW = const(28)
_MAX_SEQUENCE = const(0x3FFFFFFF)


def prf(secret: bytes, seed: bytes, length: int) -> bytes:
    """TLS 1.2's P_SHA256. The seed starts with its label."""
    out = b""
    chain = seed
    while len(out) < length:
        chain = derive(secret, chain)
        out += derive(secret, chain + seed)
    return out[:length]


def _message(kind: int, number: int, body: bytes) -> bytes:
    return pack(">BBHH3sBH", kind, 0, len(body), number, b"", 0, len(body)) + body


class Client:
    def __init__(
        self, packets: "Packets", identity: bytes, secret: bytes, random: "Callable[[], bytes]"
    ) -> None:
        self._packets = packets
        self._identity = identity
        self._secret = secret
        self._make_random = random
        self._header = bytearray(13)
        Ccm(bytes(16))  # where there is no AES, say so at the start
        self.close()

    def close(self) -> None:
        self.established = False
        self._sealer: Ccm | None = None
        self._opener: Ccm | None = None
        self._server_random = self._transcript = self._fragment = self._expected = b""
        self._flight: list[tuple[int, int, bytes]] = []  # content type, epoch, content
        self._sequences = [0, 0]  # the next record number in each epoch
        self._sent = self._received = 0  # handshake messages
        self._newest = -1
        self._seen = 0  # bit n: record `_newest - n` has come

    def open(self) -> None:
        self.close()
        self._random = self._make_random()
        self._hello(b"\x00")

    def send(self, frame: bytearray, length: int) -> None:
        self._packets.send(self._record(_DATA, 1, memoryview(frame)[:length]))

    def receive(self, datagram: bytes | None) -> bytes | None:
        """Take a datagram, or None to let time pass. Returns the application data in it."""
        data = None
        at = 0
        while datagram and at + 13 <= len(datagram):
            end = at + 13 + (datagram[at + 11] << 8 | datagram[at + 12])
            if end <= len(datagram):
                data = self._take_record(datagram[at:end]) or data
            at = end
        if self._flight and (system.ticks_ms() - self._flown_at) & TICKS >= _RETRANSMIT_MS:
            self._fly()
        return data

    def _hello(self, cookie: bytes) -> None:
        # The second suite is the signal that we never renegotiate (RFC 5746).
        body = (
            _VERSION + self._random + b"\x00" + cookie + b"\x00\x04" + _SUITE + b"\x00\xff\x01\x00"
        )
        self._transcript = b""
        self._flight = [(_HANDSHAKE, 0, self._next_message(_CLIENT_HELLO, body))]
        self._fly()

    def _next_message(self, kind: int, body: bytes) -> bytes:
        message = _message(kind, self._sent, body)
        self._sent += 1
        self._transcript += message
        return message

    def _fly(self) -> None:
        self._flown_at = system.ticks_ms()
        # As one datagram: OpenSSL 3.0 gives up on a ChangeCipherSpec that arrives alone.
        self._packets.send(b"".join([bytes(self._record(*record)) for record in self._flight]))

    def _record(self, kind: int, epoch: int, content: bytes | memoryview) -> bytearray:
        number = self._sequences[epoch]
        if number == _MAX_SEQUENCE:
            raise OSError("the DTLS session is used up")
        self._sequences[epoch] += 1
        start = 21 if epoch else 13
        end = start + len(content)
        record = bytearray(end + 16 * epoch)
        pack_into(">B2sHHIH", record, 0, kind, _VERSION, epoch, 0, number, len(record) - 13)
        record[start:end] = content
        if epoch and self._sealer:
            record[13:21] = record[3:11]
            self._sealer.seal(self._client_salt + record[13:21], self._aad(record), record, 21, end)
        return record

    def _aad(self, record: bytearray) -> bytearray:
        pack_into(">8s3sH", self._header, 0, record[3:11], record, len(record) - 37)
        return self._header

    def _take_record(self, record: bytes) -> bytes | None:
        kind, epoch, high, number = unpack_from(">B", record) + unpack_from(">HHI", record, 3)
        if not epoch:  # unauthenticated, so it counts only until the keys are made
            if kind == _HANDSHAKE and not self._opener:
                self._take_fragments(record[13:])
            return None
        age = self._newest - number
        if epoch != 1 or high or not self._opener or len(record) < 37 or age >= _REPLAY_WINDOW:
            return None
        if age >= 0 and self._seen >> age & 1:
            return None
        plain = bytearray(record)
        end = len(plain) - 16
        if not self._opener.open(
            self._server_salt + plain[13:21], self._aad(plain), plain, 21, end
        ):
            return None
        if age < 0:
            self._seen = (self._seen & 0xFFFFFFF >> -age) << -age if age > -_REPLAY_WINDOW else 0
            self._newest = number
        self._seen |= 1 << max(age, 0)
        content = bytes(plain[21:end])
        if kind == _ALERT:
            raise OSError("the gateway closed the DTLS session")
        if kind == _HANDSHAKE and not self.established:
            if len(content) != 24 or differs(self._expected, content, 0, 24):
                raise OSError("the DTLS handshake was tampered with")
            self.established = True
            self._flight = []
            self._transcript = b""
        return content if kind == _DATA and self.established else None

    def _take_fragments(self, data: bytes) -> None:
        """Messages count only in order. The rest comes again when the server retransmits."""
        while len(data) >= 12 and not self._opener:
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

    def _take_message(self, kind: int, body: bytes) -> None:
        if kind == _VERIFY_REQUEST and self._received == 1 and len(body) > 2:
            self._hello(body[2:])
        elif kind == _SERVER_HELLO and not self._server_random and len(body) >= 38:
            at = 35 + body[34]
            if body[:2] != _VERSION or body[at : at + 3] != _SUITE + b"\x00":
                raise OSError("the gateway chose another DTLS version or suite")
            self._server_random = body[2:34]
        elif kind == _HELLO_DONE and self._server_random:
            self._finish()
        elif kind != _SERVER_KEY_EXCHANGE or not self._server_random or self._received > 3:
            raise OSError("the DTLS handshake is out of order")

    def _finish(self) -> None:
        size = pack(">H", len(self._secret))
        premaster = size + bytes(len(self._secret)) + size + self._secret
        master = prf(premaster, b"master secret" + self._random + self._server_random, 48)
        keys = prf(master, b"key expansion" + self._server_random + self._random, 40)
        self._sealer = Ccm(keys[:16])
        self._opener = Ccm(keys[16:32])
        self._client_salt = bytearray(keys[32:36])
        self._server_salt = bytearray(keys[36:])
        identity = pack(">H", len(self._identity)) + self._identity
        exchange = self._next_message(_CLIENT_KEY_EXCHANGE, identity)
        proof = prf(master, b"client finished" + digest(self._transcript), 12)
        finished = self._next_message(_FINISHED, proof)
        proof = prf(master, b"server finished" + digest(self._transcript), 12)
        self._expected = _message(_FINISHED, self._received, proof)
        self._flight = [
            (_HANDSHAKE, 0, exchange),
            (_CHANGE_CIPHER, 0, b"\x01"),
            (_HANDSHAKE, 1, finished),
        ]
        self._fly()
