"""AES-CCM (RFC 3610) in place, with a 16-byte tag. It allocates nothing."""

from struct import pack_into

from ._runtime import port
from ._sha256 import differs


class Ccm:
    def __init__(self, key: bytes) -> None:
        self._encrypt = port("aes").encryptor(key)
        self._counter = bytearray(16)
        self._mac = bytearray(16)
        self._block = bytearray(16)
        self._stream = bytearray(16)

    def seal(self, nonce: bytearray, header: bytearray, data: bytearray, at: int, end: int) -> None:
        """Encrypt `data[at:end]`, and put the tag after it."""
        self._run(nonce, header, data, at, end, True)
        pack_into("16s", data, end, self._mac)

    def open(self, nonce: bytearray, header: bytearray, data: bytearray, at: int, end: int) -> bool:
        """Decrypt `data[at:end]`. Use it only if the tag after it was right."""
        self._run(nonce, header, data, at, end, False)
        return not differs(self._mac, data, end, 16)

    def _run(
        self, nonce: bytearray, header: bytearray, data: bytearray, at: int, end: int, seal: bool
    ) -> None:
        encrypt = self._encrypt
        counter = self._counter
        mac = self._mac
        block = self._block
        stream = self._stream
        flags = 14 - len(nonce)  # the size of the length field, less one

        pack_into(">B15s", block, 0, 0x78 | flags, nonce)
        pack_into(">H", block, 14, end - at)
        encrypt(block, mac)
        index = 2
        pack_into("16s", block, 0, mac)
        block[1] ^= len(header)
        for byte in range(len(header)):
            if index == 16:
                encrypt(block, mac)
                pack_into("16s", block, 0, mac)
                index = 0
            block[index] ^= header[byte]
            index += 1
        encrypt(block, mac)

        pack_into(">B15s", counter, 0, flags, nonce)
        number = 0
        while at < end:
            number += 1
            pack_into(">H", counter, 14, number)
            encrypt(counter, stream)
            pack_into("16s", block, 0, mac)
            for index in range(min(16, end - at)):
                byte = data[at]
                data[at] = other = byte ^ stream[index]
                block[index] ^= byte if seal else other
                at += 1
            encrypt(block, mac)
        pack_into(">H", counter, 14, 0)
        encrypt(counter, stream)
        for index in range(16):
            mac[index] ^= stream[index]
