"""Viper's built-in types, for the type checker. Never copied to a board."""

from collections.abc import Callable
from typing import TypeVar

_R = TypeVar("_R")

class micropython:
    @staticmethod
    def viper(function: Callable[..., _R]) -> Callable[..., _R]:
        """Arguments are converted: any buffer or address passes for a pointer."""

class ptr8:
    def __init__(self, target: object) -> None: ...
    def __int__(self) -> int: ...
    def __getitem__(self, index: int) -> int: ...
    def __setitem__(self, index: int, value: int) -> None: ...

class ptr16(ptr8): ...
class ptr32(ptr8): ...

uint = int
