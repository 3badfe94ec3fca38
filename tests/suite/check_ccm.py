from binascii import unhexlify

from rig import each_version, finish

from grainlet._ccm import RECORD_AT, Ccm
from grainlet._handshake import expanding
from grainlet._runtime import load, own
from grainlet._sha256 import Hmac, digest

# Made with OpenSSL's AES-CCM: one record, and the digest of those of the other lengths.
HEADER = bytearray(unhexlify("17fefd00010000010203040000"))
RECORD = unhexlify(
    "17fefd00010000010203040030000100000102030459492303c2855d05d1bdd7"
    "7495f0089f6180ef33d0fb079ba82ab4c296fcfb44bf38aff33d95a8b1"
)
LENGTHS = (0, 1, 15, 16, 17, 47, 48, 49, 1024)
RECORDS = unhexlify("f2e47b2043ecfe6e97c21547dd0a969748a1d952e295a520d71ece47e2b428fc")


def text_of(length):
    return bytes(7 * index + 1 & 255 for index in range(length))


def each_cipher():
    for _ in each_version("_bytes", load(own("aes")), "_blocks"):
        yield Ccm(bytes(range(16)), b"salt"), memoryview(bytearray(1080))


def check_records_are_what_openssl_makes():
    for ccm, work in each_cipher():
        assert bytes(work[RECORD_AT : ccm.seal(work, HEADER, text_of(24))]) == RECORD
        records = b""
        for length in LENGTHS:
            record = bytes(work[RECORD_AT : ccm.seal(work, HEADER, text_of(length))])
            assert ccm.open(work, record) == text_of(length)
            records += record
        assert digest(records) == RECORDS


def check_any_changed_byte_is_noticed():
    for ccm, work in each_cipher():
        for at in range(len(RECORD)):
            record = bytearray(RECORD)
            record[at] ^= 1
            if at not in (11, 12):  # its length, which has served by now
                assert ccm.open(work, bytes(record)) is None


def check_the_published_prf_vector():
    """The one for SHA-256 that was posted to the IETF's TLS list."""
    secret = unhexlify("9bbe436ba940f017b17652849a71db35")
    seed = b"test label" + unhexlify("a0ba9f936cda311827a6f796ffd5198c")
    assert finish(expanding(Hmac(secret), seed, 100)) == unhexlify(
        "e3f229ba727be17b8d122620557cd453c2aab21d07c3d495329b52d4e61edb5a"
        "6b301791e90d35c9c9a46b4e14baf9af0fa022f7077def17abfd3797c0564bab"
        "4fbc91666e9def9b97fce34f796789baa48082d122ee42c5a72e5a5110fff701"
        "87347b66"
    )
