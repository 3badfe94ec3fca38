"""How the gateway checks the servers that it connects to."""

import ssl
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path
from urllib.request import (
    BaseHandler,
    HTTPRedirectHandler,
    HTTPSHandler,
    OpenerDirector,
    Request,
    build_opener,
)


def client_context(ca: Path | None = None) -> ssl.SSLContext:
    """It trusts the certificates in that file, or else the system's."""
    context = ssl.create_default_context(cafile=ca)
    # Python 3.13 would refuse a CA made by the usual openssl recipe, for naming no key usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def opener(*handlers: BaseHandler) -> OpenerDirector:
    """It follows no redirect, which would carry a key to another host and lose a POST's body."""
    return build_opener(*handlers, _NoRedirects, _Https)


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class _Https(HTTPSHandler):
    def https_open(self, req: Request) -> HTTPResponse:
        return self.do_open(HTTPSConnection, req, context=client_context())
