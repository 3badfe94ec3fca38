"""The MQTT topics, and where a message on each goes."""

from collections.abc import Callable
from functools import partial

from ..ingest.reception import Confirm, Reception

FRAMES = "grainwire/+/up"
BARE_GRAINS = "grainwire/+/grain"


def up(name: str, plain: bool) -> str:
    return f"grainwire/{name}/{'grain' if plain else 'up'}"


def down(name: str) -> str:
    return f"grainwire/{name}/down"


def is_own(name: str, topic: str) -> bool:
    """Whether this device may publish there."""
    return topic in (up(name, plain=True), up(name, plain=False))


def deliver(
    reception: Reception,
    topic: str,
    payload: bytes,
    publish: Callable[[str, bytes], None],
    confirm: Confirm | None = None,
) -> None:
    """`confirm` gives MQTT's own ack. A bare grain has no other, so its comes after the commit."""
    name = topic.partition("/")[2].rpartition("/")[0]
    if topic == up(name, plain=True):
        reception.receive_plain(name, payload, confirm)
        return
    if confirm:
        confirm()
    if topic == up(name, plain=False):
        # A frame counts only on its own device's topic, so no copy of it can divert the ack.
        member = reception.roster.get(name)
        reception.receive(
            payload, partial(publish, down(name)), member.device.id if member else b""
        )
