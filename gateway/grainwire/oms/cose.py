"""COSE Sign1 envelopes (OMS §9, RFC 9052)."""

from typing import NamedTuple

from . import cbor
from .did import Documents, SigningKey, public_keys, verifies
from .errors import GrainError

_TAG = b"\xd2"
_ALGORITHM, _CRITICAL, _CONTENT_TYPE, _KEY_ID = 1, 2, 3, 4
_EDDSA, _ED25519, _ES256 = -8, -19, -7


class Envelope(NamedTuple):
    protected: bytes
    payload: bytes
    signature: bytes


def _signed_part(protected: bytes, payload: bytes) -> bytes:
    return cbor.pack(["Signature1", protected, b"", payload])


def wrap(payload: bytes, key: SigningKey, content_type: str) -> bytes:
    algorithm = _ES256 if key.algorithm == "ES256" else _EDDSA
    headers = {_ALGORITHM: algorithm, _CONTENT_TYPE: content_type, _KEY_ID: key.did.encode()}
    protected = cbor.pack(headers)
    return _TAG + cbor.pack(
        [protected, {}, payload, key.signature(_signed_part(protected, payload))]
    )


def length(data: bytes) -> int:
    """Of the envelope at the start of `data`."""
    return cbor.item_end(data, 8, int(data[:1] == _TAG))


def parse(data: bytes) -> Envelope:
    parts = cbor.unpack(data.removeprefix(_TAG), 8)
    if isinstance(parts, list) and [type(part) for part in parts] == [bytes, dict, bytes, bytes]:
        return Envelope(parts[0], parts[2], parts[3])
    raise GrainError("ERR_CORRUPT", "this is not a COSE Sign1 envelope with its payload")


def signer(envelope: Envelope, documents: Documents) -> str:
    """The DID whose signature this is. Raises if it does not verify."""
    from cryptography.hazmat.primitives.asymmetric import ed25519

    headers = cbor.unpack(envelope.protected, 8)
    key_id = headers.get(_KEY_ID) if isinstance(headers, dict) else None
    key_id = key_id.decode(errors="replace") if isinstance(key_id, bytes) else key_id
    if not isinstance(key_id, str) or _CRITICAL in headers:
        raise GrainError("ERR_CORRUPT", "the envelope names no signer, or has critical headers")
    did = key_id.partition("#")[0]
    message = _signed_part(envelope.protected, envelope.payload)
    for key in public_keys(did, documents):
        algorithms = (_EDDSA, _ED25519) if isinstance(key, ed25519.Ed25519PublicKey) else (_ES256,)
        if headers.get(_ALGORITHM) in algorithms and verifies(key, envelope.signature, message):
            return did
    raise GrainError("ERR_INTEGRITY", "the signature does not verify")
