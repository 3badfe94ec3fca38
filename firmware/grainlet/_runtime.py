"""The one place that asks which interpreter this is.

Each runtime has a folder with the same modules: `system`, `power`, `net`, `serial` and `aes`.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PACKAGE = __name__.split(".")[0]
_RUNTIME = sys.implementation.name
_borrowed: list[str] = []
# `grainwire flash` joins and compiles the modules, and lists here where those went that are loaded
# by name.
MOVED: dict[str, str] = {}

# MicroPython searches the flash at each import of a built-in module that is not listed here.
for _builtin in ("binascii", "struct"):
    sys.modules[_builtin] = __import__(_builtin)


def const(value: int) -> int:
    """MicroPython's compiler folds a call to this name, wherever it was imported from."""
    return value


TICKS = const(0x1FFFFFFF)  # the bits that every runtime's tick counter has
# What a step of `poll` reports. Work that takes many steps is a generator, which yields these.
IDLE = const(0)  # there was nothing to do
WORKED = const(1)
BRIEF = const(2)  # it worked, and the next step is short, even on a slow chip


def _path(name: str) -> str:
    name = MOVED.get(name, name)
    return _PACKAGE + "." + name if name else _PACKAGE


def load(name: str) -> "Any":
    return __import__(_path(name), None, None, ("__name__",))


def borrow(name: str) -> "Any":
    """A module needed only for setting up. `give_back` frees its memory."""
    if _RUNTIME != "cpython" and _path(name) not in sys.modules:
        _borrowed.append(_path(name))
    return load(name)


def give_back() -> None:
    while _borrowed:
        path = _borrowed.pop()
        if sys.modules.pop(path, None):
            parent, _, name = path.rpartition(".")
            delattr(sys.modules[parent], name)


def own(name: str) -> str:
    """The name of this runtime's version of a module."""
    return "_" + _RUNTIME + "." + name


def quickest(name: str) -> "Any":
    """Of two modules with the same functions, the one in viper where it runs, else the bytecode."""
    return viper(name + "_viper") or load(name)


def viper(name: str) -> "Any":
    """A module of viper code, or None where it cannot run or was not installed."""
    if _RUNTIME != "micropython":
        return None
    try:
        return load(name)
    except (ImportError, SyntaxError, ValueError):  # absent, no emitter, another architecture
        return None


if TYPE_CHECKING:
    from ._cpython import system as system
else:
    system = load(own("system"))
