"""`device options`, `discover` and `adopt`: other makers' devices."""

import shlex
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from ...ingest.foreign.discovery import DEFAULT_PREFIX
from ...ingest.foreign.source import (
    HTTP,
    Entity,
    source_of,
)
from ...oms.errors import GrainwireError, printable
from ...provision import enrol
from ...service import adoption
from ..options import (
    AS_JSON,
    NAME,
    existing_folder,
)
from ..output import print_table, to_json
from ..parser import command, option
from .devices import FACTS, FOREIGN, listen_for

_PREFIX = option(
    "--prefix", "the discovery topics' prefix (default: homeassistant)", default=DEFAULT_PREFIX
)


@command("device options", "plug --field ENERGY.Power=power --unit power=W", NAME, *FOREIGN)
def device_options(options: Namespace) -> None:
    """Show or change how another maker's device is read."""
    with existing_folder(options) as folder:
        device = folder.devices.named(options.name)
        if (source := source_of(device)) is None:
            raise GrainwireError(f"{device.name} was not added with --topic, --lines or --http")
        if (changed := enrol.with_options(source, vars(options))) != source:
            enrol.check_port_is_free(folder, device := replace(device, link=changed.link))
            folder.devices.update(device)
            listen_for(folder, device)
    shown = [
        *(("topic", one) for one in changed.topics),
        *(("lines", changed.port), ("baud", changed.baud)),
        *(("field", f"{old}={new}" if new else old) for old, new in changed.fields),
        *(("unit", f"{field}={unit}") for field, unit in changed.units),
        *(("time", changed.time), ("timezone", changed.zone)),
    ]
    words = [f"--{name} {shlex.quote(str(value))}" for name, value in shown if value]
    print(printable(" ".join(["--http", *words] if changed.way == HTTP else words)))
    _print_sensors(changed.entities)


def _print_sensors(entities: Sequence[Entity]) -> None:
    if entities:
        rows = [(one.name, one.unit, one.kind, one.topic) for one in entities]
        print_table(("sensor", "unit", "kind", "topic"), rows)


@command("device discover", "", _PREFIX, AS_JSON)
def device_discover(options: Namespace) -> None:
    """List the devices that announce themselves to Home Assistant."""
    with existing_folder(options) as folder:
        found = adoption.candidates(folder, options.prefix)
    if options.json:
        print(to_json([one.as_fields() for one in found], indent=2))
    elif found:
        rows = [
            (one.id, one.name, one.model, len(one.entities), device and device.name)
            for one, device in found
        ]
        print_table(("id", "name", "model", "sensors", "adopted as"), rows)
    else:
        print(printable(f"no device has announced itself under {options.prefix}"))


@command(
    "device adopt",
    "0x00158d0001a2b3c4 --name kitchen",
    option("announced ID", "its id or name, from `device discover`"),
    option("--name NAME", "its name here (default: made from its own)"),
    _PREFIX,
    *FACTS,
)
def device_adopt(options: Namespace) -> None:
    """Add an announced device, with its sensors' names and units."""
    given = enrol.new_device(
        "any", None, options.place, options.pose, options.pose_frame, options.tag
    )
    facts = {name: getattr(given, name) for name in ("place", "pose", "pose_frame", "tags")}
    with existing_folder(options) as folder:
        chosen = adoption.choose(adoption.candidates(folder, options.prefix), options.announced)
        device = adoption.adopt(
            folder, chosen, options.name, **{k: v for k, v in facts.items() if v}
        )
        listen_for(folder, device)
    print(f"adopted {device.name} (id {device.id.hex()})")
    _print_sensors(chosen.announced.entities)
    for reason in chosen.announced.left_out:
        print(printable(f"left out {reason}"))
