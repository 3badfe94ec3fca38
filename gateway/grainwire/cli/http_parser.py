"""The options of the page and the HTTP API."""

from typing import Any


def add_commands(commands: Any) -> None:
    pass


def add_gateway_options(add: Any) -> None:
    add("--http", metavar="off", choices=["off"], help="serve no HTTP")
