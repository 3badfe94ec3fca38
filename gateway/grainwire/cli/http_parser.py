"""The options of the page and the HTTP API."""

from typing import Any

from .arguments import command


def add_commands(commands: Any) -> None:
    summary = "serve the page and the HTTP API over a store, with no gateway"
    add = command(commands, "serve", "http:serve", summary, "serve --http 127.0.0.1:8421")
    add("--http", metavar="HOST:PORT", help="where (default: 127.0.0.1:8421, or a free port)")
    summary = "print the token that HTTP needs for writes, and beyond loopback"
    add = command(commands, "token", "http:token", summary, "token --renew")
    add("--renew", action="store_true", help="make a new one; the old one stops working at once")


def add_gateway_options(add: Any) -> None:
    where = "the page and the API (default: 127.0.0.1:8421, or a free port)"
    add("--http", metavar="HOST:PORT|off", help=where)
