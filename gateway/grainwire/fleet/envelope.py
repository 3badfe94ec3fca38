"""A secret from one gateway that only another can open, by the keys that their DIDs already name.

X25519 between a fresh key and the receiver's, then HKDF and AES-GCM. The sender signs the whole.
"""

import hashlib

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from ..oms.did import SigningKey, public_keys, verifies
from ..oms.errors import GrainwireError

_VERSION = b"\x01"
_LABEL = b"grainwire handover "
_PRIME = 2**255 - 19
_NONCE = bytes(12)  # each key is used once


def seal(secret: bytes, sender: SigningKey, receiver: str) -> bytes:
    fresh = X25519PrivateKey.generate()
    head = _VERSION + fresh.public_key().public_bytes_raw()
    cipher = _cipher(fresh.exchange(_exchange_key(receiver)), head, sender.did, receiver)
    body = head + cipher.encrypt(_NONCE, secret, None)
    return body + sender.signature(_LABEL + body)


def unseal(sealed: bytes, sender: str, receiver: SigningKey) -> bytes:
    if sealed[:1] > _VERSION:
        raise GrainwireError("it comes from a newer grainwire: upgrade this one")
    body, head = sealed[:-64], sealed[:33]
    private = load_pem_private_key(receiver.to_pem(), None)
    assert isinstance(private, Ed25519PrivateKey)
    own = X25519PrivateKey.from_private_bytes(
        hashlib.sha512(private.private_bytes_raw()).digest()[:32]
    )
    try:
        if not verifies(public_keys(sender, {})[0], sealed[-64:], _LABEL + body):
            raise ValueError
        shared = own.exchange(X25519PublicKey.from_public_bytes(head[1:]))
        return _cipher(shared, head, sender, receiver.did).decrypt(_NONCE, body[33:], None)
    except (ValueError, InvalidTag):
        raise GrainwireError("its keys are damaged, or were not sealed for this gateway") from None


def _exchange_key(did: str) -> X25519PublicKey:
    """The same point on the Montgomery form of the curve: u = (1 + y) / (1 - y)."""
    key = public_keys(did, {})[0]
    if not isinstance(key, Ed25519PublicKey):
        raise GrainwireError(f"{did} is not a gateway's key")
    y = int.from_bytes(key.public_bytes_raw(), "little") & (1 << 255) - 1
    u = (1 + y) * pow(1 - y, _PRIME - 2, _PRIME) % _PRIME
    return X25519PublicKey.from_public_bytes(u.to_bytes(32, "little"))


def _cipher(shared: bytes, head: bytes, sender: str, receiver: str) -> AESGCM:
    about = _LABEL + f"{sender} {receiver}".encode()
    return AESGCM(HKDF(SHA256(), 32, head, about).derive(shared))
