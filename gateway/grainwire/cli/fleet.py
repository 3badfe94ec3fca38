"""`sync`, `device move`, and the replication that runs beside a gateway."""

import os
import sys
import unicodedata
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from ..oms.errors import GrainwireError
from ..store.folder import DataFolder
from ..store.opening import is_hub_url, open_hub
from .options import data_path, required_folder
from .output import Progress, printable

if TYPE_CHECKING:
    from ..fleet.passes import Outcome, Replication
    from ..service import Link
    from ..store.hub.folder import HubFolder


def companions(options: Namespace) -> "list[Link]":
    if not (options.hub or os.environ.get("GRAINWIRE_HUB")):
        return []
    url = _url(options.hub)
    from ..fleet.replicator import Replicator

    member = (options.gateway_name, _robots(options))
    return [Replicator(data_path(options), url, *member, options.hub_interval)]


def sync(options: Namespace) -> None:
    url = _url(options.url)
    from ..fleet.passes import Replication, enlist

    with DataFolder(data_path(options)) as folder, open_hub(url) as hub:
        replication = Replication(folder, hub, options.gateway_name)
        enlist(folder, _robots(options))
        outcome = _run(replication)
        name, as_owner = replication.member.name, hub.keys.is_owner
    sent = f"{outcome.readings} readings, {outcome.grains} other grains"
    sent += f", {outcome.changes} changes and {outcome.erasures} erasures"
    removed = f", and removed {outcome.removed}" if outcome.removed else ""
    print(f"{name} sent {sent}; it received {outcome.received} grains{removed}")
    if as_owner:
        note = f"note: this is the hub's owner; `grainwire hub add {name}` gives a safer login"
        print(note, file=sys.stderr)


def move(options: Namespace) -> None:
    if options.to and (options.source or options.link or options.config):
        raise GrainwireError("--to is for the old gateway; --from, --link and --config for the new")
    with _joined(options) as (folder, hub, replication):
        from ..fleet import moving

        if options.to:
            receiver = moving.give(folder, hub, replication.member, options.name, options.to)
            _run(replication)
            print(f"{options.name} is revoked here, and {receiver.name} takes it at its next sync")
            return
        _run(replication)
        from ..provision.enrol import check_link
        from .device import write_new_key

        link = options.link and check_link(options.link)
        if folder.devices.find(options.name) and not (link or options.config):
            print(f"{options.name} is on this gateway")
            return
        if not folder.devices.find(options.name):
            moving.take_over(folder, hub, options.name, options.source)
        if link:
            folder.devices.update(replace(folder.devices.named(options.name), link=link))
        _run(replication)
        write_new_key(folder, options, "is on this gateway, with a new key", moved=bool(link))


@contextmanager
def _joined(options: Namespace) -> Iterator[tuple[DataFolder, "HubFolder", "Replication"]]:
    url, path = _url(options.hub), data_path(options)
    from ..fleet.passes import Replication

    own = required_folder(options) if options.to else DataFolder(path)
    with own as folder, open_hub(url, create=False) as hub:
        yield folder, hub, Replication(folder, hub)


def _run(replication: "Replication") -> "Outcome":
    with Progress("sent", "grains") as progress:
        outcome = replication.run(progress.add)
    for name in outcome.boards:
        print(f"the board {name} has moved here")
    for line in outcome.troubles():
        print(printable(line), file=sys.stderr)
    return outcome


def _url(given: str | None) -> str:
    url = given or os.environ.get("GRAINWIRE_HUB", "")
    if not is_hub_url(url):
        raise GrainwireError(
            "name the hub as postgresql://USER@HOST:PORT/DATABASE, here or in GRAINWIRE_HUB"
        )
    return url


def _robots(options: Namespace) -> list[str] | None:
    if options.robots is None:
        return None
    return [unicodedata.normalize("NFC", name) for name in options.robots if name]
