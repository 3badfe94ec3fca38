"""Signing keys and the DIDs that name them (OMS §12.2, §22.4).

`cryptography` is loaded on first use: a process that only reads would hold 3 MB for it.
"""

import base64
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .errors import GrainError, GrainwireError, brief

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519

    PublicKey = ed25519.Ed25519PublicKey | ec.EllipticCurvePublicKey

Documents = Mapping[str, Mapping[str, Any]]  # DID documents, by their ids

_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_ED25519, _P256 = b"\xed\x01", b"\x80\x24"


def _es256() -> "ec.ECDSA":
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec

    return ec.ECDSA(hashes.SHA256())


def _multibase(data: bytes) -> str:
    number = int.from_bytes(data, "big")
    digits = ""
    while number:
        number, digit = divmod(number, 58)
        digits = _BASE58[digit] + digits
    return "z" + digits


def _from_multibase(text: str) -> "PublicKey":
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519

    if not text.startswith("z") or len(text) > 64:
        raise ValueError
    number = 0
    for digit in text[1:]:
        number = number * 58 + _BASE58.index(digit)
    data = number.to_bytes((number.bit_length() + 7) // 8, "big")
    if data[:2] == _ED25519:
        return ed25519.Ed25519PublicKey.from_public_bytes(data[2:])
    if data[:2] == _P256:
        return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), data[2:])
    raise ValueError


def _from_method(method: Mapping[str, Any]) -> "PublicKey":
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519

    if "publicKeyMultibase" in method:
        return _from_multibase(method["publicKeyMultibase"])
    jwk = method["publicKeyJwk"]
    x, y = (base64.urlsafe_b64decode(jwk.get(name, "") + "==") for name in "xy")
    if jwk["crv"] == "Ed25519":
        return ed25519.Ed25519PublicKey.from_public_bytes(x)
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), b"\x04" + x + y)


def public_keys(did: str, documents: Documents) -> Sequence["PublicKey"]:
    """Nothing is fetched: a did:web is known only from a document that the user supplied."""
    if not did.startswith("did:key:") and did not in documents:
        raise GrainError("ERR_INTEGRITY", f"no DID document was supplied for {brief(did)}")
    try:
        if did.startswith("did:key:"):
            return [_from_multibase(did.removeprefix("did:key:"))]
        return [_from_method(method) for method in documents[did]["verificationMethod"]]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise GrainError("ERR_INTEGRITY", f"{brief(did)} names no Ed25519 or P-256 key") from None


def verifies(key: "PublicKey", signature: bytes, message: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric import ed25519, utils

    try:
        if isinstance(key, ed25519.Ed25519PublicKey):
            key.verify(signature, message)
        else:
            r, s = (int.from_bytes(half, "big") for half in (signature[:32], signature[32:]))
            key.verify(utils.encode_dss_signature(r, s), message, _es256())
    except InvalidSignature:
        return False
    return len(signature) == 64


class SigningKey:
    """A private key. Its `did` is the public name that it signs as.

    That is its own did:key, unless another DID is given. Get one from `generate` or `from_pem`.
    """

    def __init__(
        self,
        private: "ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey",
        did: str | None = None,
    ) -> None:
        from cryptography.hazmat.primitives.asymmetric import ed25519

        self._private = private
        if isinstance(private, ed25519.Ed25519PrivateKey):
            self.algorithm = "Ed25519"
            public = _ED25519 + private.public_key().public_bytes_raw()
        else:
            from cryptography.hazmat.primitives import serialization

            self.algorithm = "ES256"
            point = (serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint)
            public = _P256 + private.public_key().public_bytes(*point)
        self.did = did or "did:key:" + _multibase(public)

    @classmethod
    def generate(cls, algorithm: str = "Ed25519") -> "SigningKey":
        """Make a new key.

        The algorithm is Ed25519 or ES256.
        """
        from cryptography.hazmat.primitives.asymmetric import ec, ed25519

        if algorithm not in ("Ed25519", "ES256"):
            raise ValueError(f"the algorithm is Ed25519 or ES256, not {algorithm!r}")
        if algorithm == "ES256":
            return cls(ec.generate_private_key(ec.SECP256R1()))
        return cls(ed25519.Ed25519PrivateKey.generate())

    @classmethod
    def from_pem(cls, data: bytes, did: str | None = None) -> "SigningKey":
        """Read a key file's bytes."""
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.asymmetric import ec, ed25519

        try:
            private = serialization.load_pem_private_key(data.removeprefix(b"\xef\xbb\xbf"), None)
        except (ValueError, TypeError):
            private = None
        if isinstance(private, ed25519.Ed25519PrivateKey) or (
            isinstance(private, ec.EllipticCurvePrivateKey) and private.curve.name == "secp256r1"
        ):
            return cls(private, did)
        raise GrainwireError("a key is an Ed25519 or P-256 private key in PEM, with no passphrase")

    def to_pem(self) -> bytes:
        """Return a key file's bytes, unencrypted."""
        from cryptography.hazmat.primitives import serialization

        form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
        return self._private.private_bytes(*form, serialization.NoEncryption())

    def signature(self, message: bytes) -> bytes:
        """Sign some bytes."""
        from cryptography.hazmat.primitives.asymmetric import ed25519, utils

        if isinstance(self._private, ed25519.Ed25519PrivateKey):
            return self._private.sign(message)
        r, s = utils.decode_dss_signature(self._private.sign(message, _es256()))
        return r.to_bytes(32, "big") + s.to_bytes(32, "big")
