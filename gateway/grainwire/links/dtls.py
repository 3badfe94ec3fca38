"""The gateway's end of DTLS 1.2 with pre-shared keys, over any carrier of datagrams."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from OpenSSL import SSL
from OpenSSL._util import ffi, lib

# CCM is for grainlet's own client; MicroPython's mbedTLS has GCM or only CBC, by port.
_CIPHERS = b"PSK-AES128-CCM:PSK-AES128-GCM-SHA256:PSK-AES128-CBC-SHA256"
_DTLS_1_2 = 0xFEFD
_MTU = 256  # a board's input buffer may hold no more
_HANDSHAKE, _DATA = 22, 23
# OpenSSL drops most forged records, as it should, but ends the session at one that is too short
# for a nonce and a tag, and at any under encrypt-then-MAC.
_SHORTEST_SEALED = 13 + 8 + 16
_NO_ENCRYPT_THEN_MAC = 1 << 19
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
        records += [data[:end]] if end <= len(data) else []
        data = data[end:]
    return records


def _hello_random(record: bytes) -> bytes | None:
    """The client's random, if this record begins a ClientHello."""
    begins = record[3:5] == bytes(2) and record[13:14] == b"\x01" and record[19:22] == bytes(3)
    return record[27:59] if record[:1] == bytes([_HANDSHAKE]) and begins else None


def is_hello(datagram: bytes) -> bool:
    return _hello_random(datagram) is not None


@dataclass
class _Peer:
    connection: SSL.Connection
    random: bytes
    # A board that has sent two hellos may take the answer to the first for that to the second.
    # Its handshake then fails whatever its key.
    may_have_crossed: bool
    claimed: bytes = b""
    failure: str | None = None  # what it means if its Finished does not verify
    has_finished: bool = False


class DtlsServer:
    """One session at a time. A new handshake ends it only by succeeding (RFC 6347, 4.2.8)."""

    def __init__(
        self,
        find_key: Callable[[bytes], bytes | None],
        send: Callable[[bytes], None],
        reject: Callable[[str], None],
    ) -> None:
        self._find_key = find_key
        self._send = send
        self._reject = reject
        self._live: _Peer | None = None
        self._shaking: _Peer | None = None
        self._context = SSL.Context(SSL.DTLS_SERVER_METHOD)
        self._context.set_min_proto_version(_DTLS_1_2)
        self._context.set_cipher_list(_CIPHERS)
        self._context.set_options(
            SSL.OP_NO_QUERY_MTU | SSL.OP_NO_TICKET | SSL.OP_NO_RENEGOTIATION | _NO_ENCRYPT_THEN_MAC
        )
        self._context.set_session_cache_mode(SSL.SESS_CACHE_OFF)
        self._callback = _accept_keys(self._context, self._key_for)

    @property
    def identity(self) -> bytes | None:
        """Who holds the session, as proven by the handshake."""
        live = self._live
        return live.claimed if live else None

    def receive(self, datagram: bytes) -> list[bytes]:
        """The messages in a datagram."""
        messages = []
        for record in _records(datagram):
            random = _hello_random(record)
            if random and all(
                peer.random != random for peer in (self._live, self._shaking) if peer
            ):
                self._begin(random)
            sealed = record[3:5] != bytes(2)
            if self._live and sealed and len(record) >= _SHORTEST_SEALED:
                messages += self._read(self._live, record)
            elif not self._live and sealed and record[0] == _DATA:
                self._send(NO_SESSION)
            if self._shaking and record[0] != _DATA:
                self._shake(self._shaking, record, sealed)
        return messages

    def send(self, message: bytes) -> None:
        if live := self._live:
            try:
                live.connection.send(message)
            except SSL.Error:
                self._live = None
            self._flush(live)

    def tick(self) -> None:
        """Send again what the handshake has had no answer to."""
        if peer := self._shaking:
            try:
                peer.connection.DTLSv1_handle_timeout()
            except SSL.Error:
                self._shaking = None
            self._flush(peer)

    def _begin(self, random: bytes) -> None:
        connection = SSL.Connection(self._context, None)
        connection.set_ciphertext_mtu(_MTU)
        connection.set_accept_state()
        unanswered = self._shaking is not None and not self._shaking.has_finished
        self._shaking = _Peer(connection, random, may_have_crossed=unanswered)

    def _key_for(self, identity: bytes) -> bytes:
        key = self._find_key(identity)
        if peer := self._shaking:
            peer.claimed = identity
            wrong_key = None if peer.may_have_crossed else "wrong key"
            peer.failure = wrong_key if key else "unknown or revoked device"
        return key or os.urandom(32)  # an unknown device fails as a wrong key does

    def _shake(self, peer: _Peer, record: bytes, sealed: bool) -> None:
        peer.connection.bio_write(record)
        try:
            peer.connection.do_handshake()
        except SSL.WantReadError:
            pass
        except SSL.Error:
            self._shaking = None
        else:
            self._live, self._shaking, peer.failure = peer, None, None
        self._flush(peer)
        if sealed and peer.claimed and not peer.has_finished:
            peer.has_finished = True
            if peer.failure:
                self._reject(peer.failure)

    def _read(self, live: _Peer, record: bytes) -> list[bytes]:
        messages = []
        live.connection.bio_write(record)
        try:
            while True:
                messages.append(live.connection.recv(16384))
        except SSL.WantReadError:
            pass
        except SSL.Error:
            self._live = None
        self._flush(live)
        return messages

    def _flush(self, peer: _Peer) -> None:
        try:
            pending = peer.connection.bio_read(65536)
        except SSL.WantReadError:
            return
        for record in _records(pending):
            self._send(record)
