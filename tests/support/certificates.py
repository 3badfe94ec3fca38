"""Certificates for a broker, made by the real `openssl`."""

import subprocess

from .needs import program


def signed(folder, name, by=None):
    """The paths of a certificate and its key. It is self-signed unless a CA is named."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", f"/O=Test/CN={name}", "-out", certificate, "-keyout", key]
    if by:
        command += [
            word
            for pair in zip(("-CA", "-CAkey"), signed(folder, by), strict=True)
            for word in pair
        ]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
