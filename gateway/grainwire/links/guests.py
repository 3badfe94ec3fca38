"""The embedded broker's two logins that are no devices. No device's name starts with `_`.

The login for other programs hears all but the boards' own topics. It may publish only to a topic
that ends in `/status`, and to Home Assistant's controls.
"""

import hmac
import os

from ..oms.errors import GrainwireError
from ..store.files import read_versioned
from ..store.keys import Keys

OUTLET = "_outlet"  # the gateway itself, as it publishes for other programs
GUEST = "_guest"  # those programs
NAMES = (OUTLET, GUEST)
CONTROLS_ROOT = "grainwire-ha"  # of the topics for Home Assistant


def password(keys: Keys, name: str, *, new: bool = False) -> str:
    if new:
        (keys.folder / f"broker{name}.json").unlink(missing_ok=True)
    return keys.once(f"broker{name}", os.urandom(16).hex())


def admits(keys: Keys, name: str, given: str) -> bool:
    """A login exists only once its password has been asked for."""
    try:
        known = read_versioned(keys.folder / f"broker{name}.json", "secret")
    except GrainwireError:
        return False
    return known is not None and hmac.compare_digest(str(known).encode(), given.encode())


def may_use(name: str, topic: str, publishing: bool) -> bool:
    """Never a board's topics. A guest publishes only Home Assistant's status, and to controls."""
    root = topic.partition("/")[0]
    if root == "grainwire":
        return False
    is_control = root == CONTROLS_ROOT and topic.endswith("/set")
    return not publishing or name == OUTLET or is_control or topic.endswith("/status")
