"""The options of the commands of missions."""

from typing import Any


def add_commands(commands: Any) -> None:
    pass
