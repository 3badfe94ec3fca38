"""The one place that asks which interpreter this is.

Each runtime has a folder with the same four modules: `system`, `net`, `serial` and `aes`.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PACKAGE = __name__[: -len("_runtime")]


def const(value: int) -> int:
    """MicroPython's compiler folds a call to this name, wherever it was imported from."""
    return value


def load(name: str) -> "Any":
    return __import__(_PACKAGE + name, None, None, ("__name__",))


def borrow(name: str) -> "Any":
    """A module needed only for setting up. A board gets its memory back after use."""
    kept = sys.implementation.name == "cpython" or _PACKAGE + name in sys.modules
    module = load(name)
    if not kept:
        del sys.modules[_PACKAGE + name]
        delattr(sys.modules[_PACKAGE[:-1]], name)
    return module


def port(name: str) -> "Any":
    """This runtime's version of a module."""
    return load("_" + sys.implementation.name + "." + name)


def viper(name: str) -> "Any":
    """A module of viper code, or None where it cannot run or was not installed."""
    if sys.implementation.name != "micropython":
        return None
    try:
        return load(name)
    except (ImportError, SyntaxError, ValueError):  # absent, no emitter, another architecture
        return None


if TYPE_CHECKING:
    from ._cpython import system as system
else:
    system = port("system")
