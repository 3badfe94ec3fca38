"""Seals and opens DTLS records with AES-CCM (RFC 3610, 6655), in whole calls to the runtime's AES.

The work is done in the caller's buffer. It holds two blocks that begin the checksum, and from
`TEXT_AT` the text, with room for 16 bytes after it.
"""

from struct import pack_into

from ._runtime import const, load, own, quickest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._sha256 import Bytes

RECORD_AT = const(11)  # so that a record's header and its nonce end where the text begins
TEXT_AT = const(32)
OVERHEAD = const(37)
_NONCE_AT = const(5)  # in a counter block, after the flags and the salt
_CHECKSUM_FLAGS = const(0x7A)  # a header follows, the tag has 16 bytes, and a length has 3

_aes_module = load(own("aes"))  # where there is no AES, this says so at the start
_tags_differ = quickest("_entries").differs


class Ccm:
    def __init__(self, key: bytes, salt: bytes) -> None:
        self._aes = _aes_module.Aes(key)
        self._counter = bytearray(b"\x02" + salt + bytes(11))
        self._tag = bytearray(16)

    def seal(self, work: memoryview, header: bytearray, text: "Bytes") -> int:
        """Leaves the record at `RECORD_AT`, and returns its end. Its nonce is its number."""
        self._use_nonce(header[3:11])
        end = self._checksum(work, header, text)
        work[16:TEXT_AT] = work[end - 16 : end]
        end = TEXT_AT + len(text)
        work[TEXT_AT:end] = text
        self._aes.crypt(self._counter, work[16:end])
        work[end : end + 16] = work[16:TEXT_AT]
        pack_into("11s", work, TEXT_AT - 11, header)  # for its number: the rest is covered next
        end -= 8  # now the length, from the nonce to the tag's end
        pack_into(">11sH", work, RECORD_AT, header, end)
        return end + 24

    def open(self, work: memoryview, record: bytes) -> bytes | None:
        """The text, if the tag is right."""
        end = TEXT_AT + len(record) - OVERHEAD
        self._use_nonce(record[13:21])
        work[16:TEXT_AT] = memoryview(record)[-16:]
        work[TEXT_AT:end] = memoryview(record)[21:-16]
        self._aes.crypt(self._counter, work[16:end])
        self._tag[:] = work[16:TEXT_AT]
        text = bytes(work[TEXT_AT:end])
        end = self._checksum(work, record, text)
        return None if _tags_differ(self._tag, work, end - 16, 16) else text

    def _use_nonce(self, nonce: bytes | bytearray) -> None:
        pack_into("8s", self._counter, _NONCE_AT, nonce)

    def _checksum(self, work: memoryview, header: bytes | bytearray, text: "Bytes") -> int:
        """Returns the end of the last block, which is the checksum."""
        end = len(text)
        pack_into("11s", work, 15, header)  # for its number, as in `seal`
        pack_into("14s", work, 0, self._counter)
        pack_into(">HH", work, 14, end, 13)  # the sizes of the text and the header
        work[0] = _CHECKSUM_FLAGS
        pack_into(">3sH", work, 26, header, end)
        work[31] = 0
        end += TEXT_AT
        work[TEXT_AT:end] = text
        pack_into("16s", work, end, b"")
        end = end + 15 & ~15
        self._aes.chain(work[:end])
        return end
