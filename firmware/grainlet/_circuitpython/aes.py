"""AES on CircuitPython."""

import aesio


def encryptor(key: bytes) -> object:
    """A function that encrypts one block from its first argument into its second."""
    return aesio.AES(key, aesio.MODE_ECB).encrypt_into
