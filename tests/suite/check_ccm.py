from binascii import unhexlify

from rig import without_heap

from grainlet._ccm import Ccm
from grainlet._dtls import prf

# NIST CAVP, CCM variable-tag test for AES-128: Tlen 16, Count 60.
KEY = unhexlify("4189351b5caea375a0299e81c621bf43")
NONCE = unhexlify("48c0906930561e0ab0ef4cd972")
HEADER = unhexlify("40a27c1d1e23ea3dbe8056b2774861a4a201cce49f19997d19206d8c8a343951")
PLAIN = unhexlify("4535d12b4377928a7c0a61c9f825a48671ea05910748c8ef")
SEALED = unhexlify(
    "26c56961c035a7e452cce61bc6ee220d77b3f94d18fd10b6d80e8bf80f4a46cab06d4313f0db9be9"
)


def check_the_published_ccm_vector_with_no_allocation():
    ccm = Ccm(KEY)
    data = bytearray(b"..." + PLAIN + bytes(16))
    without_heap(lambda: ccm.seal(NONCE, HEADER, data, 3, 27))
    assert data[3:] == SEALED
    assert without_heap(lambda: ccm.open(NONCE, HEADER, data, 3, 27))
    assert data[3:27] == PLAIN


def check_any_changed_byte_is_noticed():
    ccm = Ccm(KEY)
    for at in range(0, len(SEALED), 3):
        data = bytearray(SEALED)
        data[at] ^= 1
        assert not ccm.open(NONCE, HEADER, data, 0, 24)
    assert not ccm.open(NONCE, HEADER[:-1] + b"x", bytearray(SEALED), 0, 24)


def check_the_published_prf_vector():
    """The one for SHA-256 that was posted to the IETF's TLS list."""
    secret = unhexlify("9bbe436ba940f017b17652849a71db35")
    seed = b"test label" + unhexlify("a0ba9f936cda311827a6f796ffd5198c")
    assert prf(secret, seed, 100) == unhexlify(
        "e3f229ba727be17b8d122620557cd453c2aab21d07c3d495329b52d4e61edb5a"
        "6b301791e90d35c9c9a46b4e14baf9af0fa022f7077def17abfd3797c0564bab"
        "4fbc91666e9def9b97fce34f796789baa48082d122ee42c5a72e5a5110fff701"
        "87347b66"
    )
