"""The options of the commands of fleets."""

from typing import Any


def add_commands(commands: Any) -> None:
    pass


def add_gateway_options(add: Any) -> None:
    pass
