"""Viper's built-in types, for the type checker. Never copied to a board."""

from collections.abc import Callable
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])

class micropython:
    @staticmethod
    def viper(function: _F) -> _F: ...

class ptr8:
    def __init__(self, target: object) -> None: ...
    def __getitem__(self, index: int) -> int: ...
    def __setitem__(self, index: int, value: int) -> None: ...

class ptr32(ptr8): ...

uint = int
