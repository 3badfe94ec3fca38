"""AES on CPython, whose standard library has none."""

from collections.abc import Callable

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


def encryptor(key: bytes) -> Callable[[bytearray, bytearray], None]:
    """A function that encrypts one block from its first argument into its second."""
    update = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update

    def encrypt(block: bytearray, out: bytearray) -> None:
        out[:] = update(bytes(block))

    return encrypt
