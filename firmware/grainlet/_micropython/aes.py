"""AES on MicroPython."""

import cryptolib


def encryptor(key: bytes) -> object:
    """A function that encrypts one block from its first argument into its second."""
    return cryptolib.aes(key, 1).encrypt
