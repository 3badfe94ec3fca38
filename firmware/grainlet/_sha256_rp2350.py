"""The RP2350's SHA-256 block, which MicroPython's `hashlib` leaves unused."""

from binascii import unhexlify
from struct import pack_into

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._viper import micropython, ptr8, ptr32

# Word 0 is control and status, word 1 takes data, words 2 to 9 hold the digest.
_registers: object = 0x400F8000
_padding = bytearray(72)


@micropython.viper
def _start(registers: ptr32) -> object:
    registers[0] = 0x1211  # swap bytes, 32-bit transfers, clear the error, start
    return None


@micropython.viper
def _feed(registers: ptr32, data: ptr8, length: int) -> object:
    """Byte writes, which the block gathers into words. Gives up rather than wait for ever."""
    port = ptr8(registers)
    for at in range(length):
        tries = 200
        while tries and not registers[0] & 2:
            tries -= 1
        port[4] = data[at]
    return None


@micropython.viper
def _finish(registers: ptr32, out: ptr8) -> object:
    tries = 200
    while tries and not registers[0] & 4:
        tries -= 1
    for index in range(8):
        word = registers[2 + index]
        out[4 * index] = word >> 24
        out[4 * index + 1] = word >> 16
        out[4 * index + 2] = word >> 8
        out[4 * index + 3] = word
    return None


def engine(head: bytes, data: bytes | bytearray | memoryview) -> bytes:
    length = len(data)
    out = bytearray(32)
    padded = (55 - length) % 64 + 9
    pack_into("72s", _padding, 0, b"\x80")
    pack_into(">I", _padding, padded - 4, (len(head) + length) * 8)
    _start(_registers)
    _feed(_registers, head, len(head))
    _feed(_registers, data, length)
    _feed(_registers, _padding, padded)
    _finish(_registers, out)
    return bytes(out)


def works() -> bool:
    """The two-block example of FIPS 180-4."""
    message = b"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"
    known = unhexlify("248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1")
    return engine(b"", message) == known
