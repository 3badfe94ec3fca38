"""The embedded broker's own certificate, which boards pin."""

from datetime import datetime

from ..store.files import read_versioned
from ..store.keys import Keys

_NAME = "grainwire"
_BEGIN = "-----BEGIN CERTIFICATE-----"


def key_and_certificate(keys: Keys) -> str:
    """Both in PEM."""
    kept = read_versioned(keys.folder / "broker.json", "secret")
    return str(kept or keys.once("broker", _new()))


def _new() -> str:
    """It is valid at any date that a board with no clock might believe."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, _NAME)])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime(1970, 1, 1))
        .not_valid_after(datetime(9999, 12, 31, 23, 59, 59))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return (private + certificate.public_bytes(pem)).decode()


def certificate(keys: Keys) -> str:
    return _BEGIN + key_and_certificate(keys).partition(_BEGIN)[2]
