"""The gateway's end of DTLS 1.2 with pre-shared keys, over any carrier of datagrams."""

import os
from collections.abc import Callable
from typing import Any

from OpenSSL import SSL
from OpenSSL._util import ffi, lib

# CCM is for grainlet's own client; MicroPython's mbedTLS has GCM or only CBC, by port.
_CIPHERS = b"PSK-AES128-CCM:PSK-AES128-GCM-SHA256:PSK-AES128-CBC-SHA256"
_DTLS_1_2 = 0xFEFD
_MTU = 256  # a board's input buffer may hold no more
_HANDSHAKE, _DATA = 22, 23
NO_SESSION = b""  # sent in answer to data that no session can read


def _accept_keys(context: SSL.Context, key_for: Callable[[bytes], bytes]) -> object:
    """pyOpenSSL has no public call for this. Keep the result for as long as the context."""

    def callback(_ssl: Any, identity: Any, out: Any, room: int) -> int:
        key = key_for(ffi.string(identity) if identity != ffi.NULL else b"")[:room]
        ffi.memmove(out, key, len(key))
        return len(key)

    install = lib.SSL_CTX_set_psk_server_callback
    kept = ffi.callback(ffi.typeof(install).args[1], callback)  # its type varies with the release
    install(context._context, kept)
    return kept


def _records(data: bytes) -> list[bytes]:
    records = []
    while len(data) >= 13:
        end = 13 + int.from_bytes(data[11:13], "big")
        records.append(data[:end])
        data = data[end:]
    return records


class DtlsServer:
    """One peer at a time: a new ClientHello means that the board has started again."""

    def __init__(
        self,
        find_key: Callable[[bytes], bytes | None],
        send: Callable[[bytes], None],
        reject: Callable[[str], None],
    ) -> None:
        self.identity: bytes | None = None  # proven, once the handshake is over
        self._find_key = find_key
        self._send = send
        self._reject = reject
        self._claimed = self._hello = b""
        self._failure: str | None = None
        self._connection: SSL.Connection | None = None
        self._context = SSL.Context(SSL.DTLS_SERVER_METHOD)
        self._context.set_min_proto_version(_DTLS_1_2)
        self._context.set_cipher_list(_CIPHERS)
        self._context.set_options(SSL.OP_NO_QUERY_MTU | SSL.OP_NO_TICKET | SSL.OP_NO_RENEGOTIATION)
        self._context.set_session_cache_mode(SSL.SESS_CACHE_OFF)
        self._callback = _accept_keys(self._context, self._key_for)

    def receive(self, datagram: bytes) -> list[bytes]:
        """The messages in a datagram."""
        messages = []
        for record in _records(datagram):
            sealed = record[3:5] != b"\0\0"
            is_hello = record[0] == _HANDSHAKE and not sealed and record[13:14] == b"\x01"
            if is_hello and record[19:22] == bytes(3) and record[27:59] != self._hello:
                self._begin(record[27:59])
            messages += self._take(record)
            if self.identity is None and sealed:
                if record[0] == _DATA:
                    self._send(NO_SESSION)
                elif self._failure:
                    self._reject(self._failure)
                    self._failure = None
        return messages

    def send(self, message: bytes) -> None:
        if self._connection and self.identity is not None:
            try:
                self._connection.send(message)
            except SSL.Error:
                self._end()
            self._flush()

    def tick(self) -> None:
        """Send again what the handshake has had no answer to."""
        if self._connection and self.identity is None:
            try:
                self._connection.DTLSv1_handle_timeout()
            except SSL.Error:
                self._end()
            self._flush()

    def _begin(self, client_random: bytes) -> None:
        self._end()
        self._hello = client_random
        self._connection = SSL.Connection(self._context, None)
        self._connection.set_ciphertext_mtu(_MTU)
        self._connection.set_accept_state()

    def _end(self) -> None:
        self._connection = self.identity = None
        self._hello = b""

    def _key_for(self, identity: bytes) -> bytes:
        key = self._find_key(identity)
        self._claimed = identity
        self._failure = "wrong key" if key else "unknown or revoked device"
        return key or os.urandom(32)  # an unknown device fails as a wrong key does

    def _take(self, record: bytes) -> list[bytes]:
        connection = self._connection
        messages: list[bytes] = []
        if connection is None:
            return messages
        connection.bio_write(record)
        try:
            if self.identity is None:
                connection.do_handshake()
                self.identity, self._failure = self._claimed, None
            while True:
                messages.append(connection.recv(16384))
        except SSL.WantReadError:
            self._flush()
        except SSL.Error:
            self._flush()
            self._end()
        return messages

    def _flush(self) -> None:
        try:
            pending = self._connection.bio_read(65536) if self._connection else b""
        except SSL.WantReadError:
            return
        for record in _records(pending):
            self._send(record)
