"""A DTLS 1.2 client with one suite, TLS_PSK_WITH_AES_128_CCM (RFC 6347, 4279, 6655).

It serves only where the runtime has no DTLS with pre-shared keys. It has not been audited.
This is its record layer; `_handshake` makes the keys.
"""

import os
from struct import pack, pack_into, unpack_from

from ._ccm import OVERHEAD, RECORD_AT, TEXT_AT, Ccm
from ._handshake import CHANGE_CIPHER, HANDSHAKE, Handshake
from ._packets import MAX_IN
from ._runtime import IDLE, TICKS, WORKED, const, system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._packets import Packets

_ALERT = const(21)
_DATA = const(23)
_RECORD_HEADER = const(13)
_RETRANSMIT_MS = const(1000)  # at first; it doubles each time (RFC 6347, 4.2.4.1)
_REPLAY_WINDOW = const(32)
_MAX_SEQUENCE = const(0x3FFFFFFF)


class Client:
    def __init__(self, packets: "Packets", identity: bytes, secret: bytes, nonce: bytes) -> None:
        """`nonce` is 12 bytes that no other start of this board has."""
        self._packets = packets
        self._identity = identity
        self._secret = secret
        self._nonce = nonce
        self._attempts = 0
        self._header = bytearray(b"\x00\xfe\xfd" + bytes(10))
        self._work = memoryview(bytearray(MAX_IN + TEXT_AT + 16 - OVERHEAD))
        self.close()

    def close(self) -> None:
        self.established = False
        self.worked = IDLE
        self._handshake: Handshake | None = None
        self._keys: tuple[Ccm, ...] = ()  # for sealing, and for opening
        self._sequences = [0, 0]  # the next record number in each epoch
        self._newest = 0
        self._seen = [-1] * _REPLAY_WINDOW  # each number that has come, at its remainder

    def open(self) -> None:
        self.close()
        self._attempts += 1
        random = self._nonce + pack(">I", self._attempts) + os.urandom(16)
        self._handshake = Handshake(self._identity, self._secret, random)
        self._fly(self._handshake, _RETRANSMIT_MS)

    def send(self, frame: bytearray, length: int) -> None:
        self._number(_DATA, 1)
        end = self._keys[0].seal(self._packets.room, self._header, memoryview(frame)[:length])
        self._packets.send_from_room(RECORD_AT, end)

    def receive(self, datagram: bytes | None) -> bytes | None:
        """Take a datagram, or None to let time pass. Returns the application data in it."""
        data = None
        at = 0
        while datagram and at + _RECORD_HEADER <= len(datagram):
            end = at + _RECORD_HEADER + (datagram[at + 11] << 8 | datagram[at + 12])
            if end <= len(datagram) and end - at <= MAX_IN:
                data = self._take_record(datagram[at:end]) or data
            at = end
        self.worked = self._shake_on(self._handshake) if self._handshake else IDLE
        return data

    def _shake_on(self, handshake: Handshake) -> int:
        if handshake.steps:
            for worked in handshake.steps:
                return worked
            handshake.steps = None
            keys = handshake.keys
            self._keys = (Ccm(keys[:16], keys[32:36]), Ccm(keys[16:32], keys[36:]))
        if handshake.flight is not self._flown:
            self._fly(handshake, _RETRANSMIT_MS)
        elif (system.ticks_ms() - self._flown_at) & TICKS >= self._patience_ms:
            self._fly(handshake, 2 * self._patience_ms)
        else:
            return IDLE
        return WORKED

    def _fly(self, handshake: Handshake, patience_ms: int) -> None:
        self._flown: object = handshake.flight
        self._flown_at = system.ticks_ms()
        self._patience_ms = patience_ms
        # As one datagram: OpenSSL 3.0 gives up on a ChangeCipherSpec that arrives alone.
        datagram = b""
        epoch = 0
        for kind, content in handshake.flight:
            self._number(kind, epoch)
            if epoch:
                end = self._keys[0].seal(self._work, self._header, content)
                datagram += bytes(self._work[RECORD_AT:end])
            else:
                datagram += pack(">11sH", self._header, len(content)) + content
            epoch += kind == CHANGE_CIPHER
        self._packets.send(datagram)

    def _number(self, kind: int, epoch: int) -> None:
        """Begin the next record's header."""
        number = self._sequences[epoch]
        if number == _MAX_SEQUENCE:
            raise OSError("the DTLS session is used up")
        self._sequences[epoch] = number + 1
        self._header[0] = kind
        pack_into(">HHI", self._header, 3, epoch, 0, number)

    def _take_record(self, record: bytes) -> bytes | None:
        kind = record[0]
        if not (record[3] or record[4]):  # epoch 0: unauthenticated, so only until keys are made
            if kind == HANDSHAKE and self._handshake:
                self._handshake.take(record[_RECORD_HEADER:])
            return None
        content = self._open(record)
        if content is None:
            return None
        if kind == _ALERT:
            raise OSError("the gateway closed the DTLS session")
        if kind == HANDSHAKE and self._handshake:
            self._handshake.check_finished(content)
            self._handshake = self._flown = None
            self.established = True
        return content if kind == _DATA and self.established else None

    def _open(self, record: bytes) -> bytes | None:
        """Its content, if it is authentic and has not come before."""
        epoch, number = unpack_from(">II", record, 3)  # the epoch, with the number's high bytes
        if epoch != 0x10000 or not self._keys or len(record) < OVERHEAD:
            return None
        if self._newest - number >= _REPLAY_WINDOW or self._seen[number % _REPLAY_WINDOW] == number:
            return None
        content = self._keys[1].open(self._work, record)
        if content is not None:
            self._seen[number % _REPLAY_WINDOW] = number
            if number > self._newest:
                self._newest = number
        return content
