"""`serve` and `token`, and the HTTP server that runs beside a gateway's links."""

import signal
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..links.address import Endpoint, parse_endpoint
from ..oms.errors import GrainwireError
from ..serve.http.listening import DEFAULT, HttpCompanion, describe, is_loopback, listen
from ..serve.http.tokens import VARIABLE, given_token, token_of
from ..store.opening import open_folder
from .options import data_path, data_place, required_folder


def _endpoint(options: Namespace) -> Endpoint | None:
    given_token()  # a bad one is refused now, not at the first request
    return None if options.http is None else parse_endpoint(options.http)


def page(options: Namespace) -> Callable[[Path], HttpCompanion] | None:
    """What makes the server that `--http` asks for, given the data folder."""
    return None if options.http == "off" else partial(HttpCompanion, endpoint=_endpoint(options))


def companions(options: Namespace) -> list[HttpCompanion]:
    make = page(options)
    return [make(data_path(options))] if make else []


def serve(options: Namespace) -> None:
    from ..serve.http import server

    endpoint = _endpoint(options)
    with required_folder(options) as folder:
        if not (folder.path or given_token() or is_loopback((endpoint or DEFAULT).host)):
            raise GrainwireError(f"beyond loopback, a hub's page needs a token: set {VARIABLE}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listen(endpoint) as listener, suppress(KeyboardInterrupt):
        print(f"ready: {describe(listener)}", flush=True)
        server.serve(str(data_place(options)), listener, beside_gateway=False)
    print("stopped")


def token(options: Namespace) -> None:
    if options.renew and given_token():
        raise GrainwireError(f"the token is that of {VARIABLE}: change it there")
    with open_folder(data_path(options)) as folder:
        print(token_of(folder.path, renew=options.renew))
