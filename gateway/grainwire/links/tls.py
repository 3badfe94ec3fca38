"""How the gateway checks the servers that it connects to."""

import ssl
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path
from urllib.request import HTTPSHandler, Request


def client_context(ca: Path | None = None) -> ssl.SSLContext:
    """It trusts the certificates in that file, or else the system's."""
    context = ssl.create_default_context(cafile=ca)
    # Python 3.13 would refuse a CA made by the usual openssl recipe, for naming no key usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class HttpsHandler(HTTPSHandler):
    """For urllib's openers."""

    def https_open(self, req: Request) -> HTTPResponse:
        return self.do_open(HTTPSConnection, req, context=client_context())
