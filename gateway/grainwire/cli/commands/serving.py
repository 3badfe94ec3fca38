"""`serve`, `token` and `broker-login`: what other programs connect to, and their logins."""

import signal
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...links import guests
from ...links.address import Endpoint, parse_endpoint
from ...oms.errors import GrainwireError
from ...serve.http.listening import DEFAULT, HttpCompanion, describe, is_loopback, listen
from ...serve.http.tokens import VARIABLE, given_token, token_of
from ...store.sqlite.folder import DataFolder
from ..options import data_path, data_place, required_storage
from ..parser import command, option, switch


def _endpoint(options: Namespace) -> Endpoint | None:
    given_token()  # a bad one is refused now, not at the first request
    return None if options.http is None else parse_endpoint(options.http)


def page(options: Namespace) -> Callable[[Path], HttpCompanion] | None:
    """What makes the server that `--http` asks for, given the data folder."""
    return None if options.http == "off" else partial(HttpCompanion, endpoint=_endpoint(options))


def page_server(options: Namespace) -> list[HttpCompanion]:
    make = page(options)
    return [make(data_path(options))] if make else []


@command(
    "serve",
    "--http 127.0.0.1:8421",
    option("--http HOST:PORT", "where to listen (default: 127.0.0.1:8421, or a free port)"),
)
def serve(options: Namespace) -> None:
    from ...serve.http import server

    endpoint = _endpoint(options)
    with required_storage(options) as storage:
        if not (storage.path or given_token() or is_loopback((endpoint or DEFAULT).host)):
            raise GrainwireError(f"beyond loopback, a hub's page needs a token: set {VARIABLE}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listen(endpoint) as listener, suppress(KeyboardInterrupt):
        print(f"ready: {describe(listener)}", flush=True)
        server.serve(str(data_place(options)), listener, beside_gateway=False)
    print("stopped")


@command("token", "--renew", switch("--renew", "make a new one; the old one stops working at once"))
def token(options: Namespace) -> None:
    if options.renew and given_token():
        raise GrainwireError(f"the token is that of {VARIABLE}: change it there")
    with DataFolder(data_path(options)) as folder:
        print(token_of(folder.path, renew=options.renew))


@command("broker-login", "", switch("--new", "change the password; the old one ends at once"))
def broker_login(options: Namespace) -> None:
    with DataFolder(data_path(options)) as folder:
        password = guests.password(folder.keys, guests.GUEST, new=options.new)
    print(f"user: {guests.GUEST}\npassword: {password}")
