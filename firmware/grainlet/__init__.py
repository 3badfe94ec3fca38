"""Sensor readings as OMS grains, from MicroPython, CircuitPython and Blinka.

Each name loads its module on first use, so a board holds only the code that it runs.
"""

# First, so that later imports do not nest deeper than a small stack allows.
from ._runtime import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._node import Node
    from ._observation import Observation
    from ._reader import Reader
    from ._selftest import selftest
    from ._sensor import Sensor
    from ._sha256 import address
    from ._sync_group import SyncGroup
    from ._writer import Writer

__version__ = "0.2.0"
__all__ = ["Node", "Observation", "Reader", "Sensor", "SyncGroup", "Writer", "address", "selftest"]

_HOMES = "node observation reader node sync_group writer sha256 selftest"


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(name)
    module = load("_" + _HOMES.split()[__all__.index(name)])
    globals()[name] = found = getattr(module, name)
    return found
