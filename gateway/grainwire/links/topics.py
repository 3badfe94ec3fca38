"""The MQTT topics, and where a message on each goes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count, zip_longest
from typing import TYPE_CHECKING

from ..ingest.foreign.makers import CHATTER
from ..ingest.foreign.messages import Message
from ..ingest.foreign.source import Source, source_of
from ..oms.errors import GrainwireError, brief
from .guests import CONTROLS_ROOT

if TYPE_CHECKING:  # a process that only checks topics has no use for ingest
    from ..ingest.reception import Confirm, Reception
    from ..ingest.roster import Roster

FRAMES = "grainwire/+/up"
BARE_GRAINS = "grainwire/+/grain"
_MAX_FILTER = 256
_FILTER = re.compile(r"(?:(?:[^/+#]*|\+)/)*(?:[^/+#]*|\+|#)")


def up(name: str, plain: bool) -> str:
    return f"grainwire/{name}/{'grain' if plain else 'up'}"


def down(name: str) -> str:
    return f"grainwire/{name}/down"


def check_filter(text: str) -> str:
    if not (0 < len(text) <= _MAX_FILTER and text.isprintable() and _FILTER.fullmatch(text)):
        raise GrainwireError(
            f"{brief(text)} is not a topic filter: + stands for one whole level, and # for all"
            " the rest, as in tele/+/SENSOR or garage/#"
        )
    if text.startswith("$") or is_ours(text):
        raise GrainwireError(f"{brief(text)} is a topic of the broker or the gateway itself")
    return text


def overlap(one: str, other: str) -> bool:
    """Whether some topic fits both filters. A topic is a filter with no wildcard."""
    for first, second in zip_longest(one.split("/"), other.split("/")):
        if "#" in (first, second):
            return True
        if None in (first, second) or (first != second and "+" not in (first, second)):
            return False
    return True


def hears(source: Source, topic: str) -> bool:
    return any(overlap(pattern, topic) for pattern in source.topics)


def disjoint(filters: Iterable[str]) -> set[str]:
    """Wider ones, of which no two overlap: a broker may send a message once for each that fits."""
    found: set[str] = set()
    for one in sorted(filters):
        while other := next((known for known in found if overlap(known, one)), None):
            found.remove(other)
            levels = [
                "#" if "#" in pair else pair[0] if pair[0] == pair[1] else "+"
                for pair in zip_longest(one.split("/"), other.split("/"), fillvalue="#")
            ]
            one = "/".join(levels[: levels.index("#") + 1] if "#" in levels else levels)
        found.add(one)
    return found


def foreign_sources(roster: Roster) -> dict[bytes, Source]:
    """Of the devices that have topics of their own."""
    sources = ((device.id, source_of(device)) for device in roster.devices())
    return {device: source for device, source in sources if source and source.topics}


def deliver_from(
    reception: Reception,
    user: str,
    topic: str,
    payload: bytes,
    publish: Callable[[str, bytes], None],
    confirm: Confirm | None,
) -> None:
    """On the embedded broker, a login speaks for itself and what was adopted through it."""
    if topic in (up(user, plain=True), up(user, plain=False)):
        deliver(reception, topic, payload, publish, confirm)
        return
    member, devices = reception.roster.get(user), []
    own = member.device.id if member and source_of(member.device) else None
    if own:
        reception.announcements.take(topic, payload, own.hex())
        fitting = _fitting(reception.roster, topic)
        devices = [device for device, source in fitting.items() if source.bridge == own.hex()]
        devices = devices or [own] * (own in fitting)
    if not (devices or (own and CHATTER.search(topic))):
        reception.reject("message on a topic that is not its sender's", user)
    _hand_over(reception, devices, Message(payload, topic), confirm)  # MQTT 3.1.1 cannot say no


def deliver_foreign(reception: Reception, message: Message, confirm: Confirm | None) -> None:
    """For the user's broker, where whoever may publish on a topic speaks for its device."""
    reception.announcements.take(message.topic, message.payload)
    _hand_over(reception, list(_fitting(reception.roster, message.topic)), message, confirm)


def is_ours(topic: str) -> bool:
    return topic.partition("/")[0] in ("grainwire", CONTROLS_ROOT)


def _fitting(roster: Roster, topic: str) -> dict[bytes, Source]:
    sources = {} if is_ours(topic) else foreign_sources(roster)
    return {device: source for device, source in sources.items() if hears(source, topic)}


def _hand_over(
    reception: Reception, devices: list[bytes], message: Message, confirm: Confirm | None
) -> None:
    done = count(1)

    def confirm_last() -> None:
        if confirm and next(done) >= len(devices):
            confirm()

    for device in devices:
        reception.receive_foreign(device, message, confirm and confirm_last)
    if not devices:
        confirm_last()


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
