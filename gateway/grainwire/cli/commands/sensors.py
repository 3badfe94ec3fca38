"""`sensor`, `undo` and `timezone`."""

from argparse import Namespace

from ...oms.errors import printable
from ...store import correcting
from ...store.opening import open_storage
from ...store.readings.corrections import AS_DECLARED, DESCRIPTION, Correction
from ...store.readings.kinds import KINDS
from ...store.readings.sensor import Sensor
from ...store.sqlite.folder import DataFolder
from ...store.undo import undo, undoable
from ...times import format_time, parse_time
from ..options import AS_JSON, SOURCE, data_place, existing_storage, required_folder
from ..output import print_table, to_json
from ..parser import command, option

SENSOR = (
    option("sensor DEVICE/SENSOR"),
    option("--channel NAME", "only this one of its channels"),
    option("--unit UNIT", "only readings in this unit, if it has had several"),
)
SPAN = (
    option("--since TIME", "from this time on, or from now (default: its first reading)"),
    option("--until TIME", "before this time (default: no end)"),
)


@command("sensor list", "--device boiler", SOURCE[0], AS_JSON)
def sensor_list(options: Namespace) -> None:
    """List the sensors, each with its kind and its valid range."""
    with existing_storage(options) as storage:
        if options.device:
            storage.devices.bearing(options.device.partition("@")[0])
        sensors = storage.series.sensors(options.device)
    if options.json:
        print(to_json([sensor._asdict() for sensor in sensors], indent=2))
        return
    print_table(
        ("sensor", "type", "unit", "kind", "valid", "channels"),
        [(s.name, s.observer_type, s.unit, s.kind, s.valid, " ".join(s.channels)) for s in sensors],
    )


@command(
    "sensor edit",
    "boiler/probe --kind level --valid -55,84",
    *SENSOR,
    option(
        "--kind",
        "how it is charted and summed up; `declared` leaves that to the board",
        choices=(*KINDS, AS_DECLARED),
    ),
    option("--valid LOW,HIGH", "values outside this range are faults; also `any` or `declared`"),
)
def sensor_edit(options: Namespace) -> None:
    """Say what a sensor is, whatever its board declares; this holds for all its readings."""
    with required_folder(options) as folder:
        sensor = correcting.sensor_named(folder, options.sensor, options.unit)
        _correct(folder, sensor, correcting.description(options.kind, options.valid), options)


@command(
    "sensor calibrate",
    "boiler/probe --offset -1.5 --since 2026-03-01",
    *SENSOR,
    option("--offset X", "add this to each value"),
    option("--scale Y", "multiply by this first"),
    *SPAN,
)
def sensor_calibrate(options: Namespace) -> None:
    """Correct a sensor's values; where two calibrations overlap, the later counts alone."""
    with required_folder(options) as folder:
        sensor = correcting.sensor_named(folder, options.sensor, options.unit)
        _correct(
            folder, sensor, correcting.calibration(sensor, options.scale, options.offset), options
        )


@command("sensor discard", "boiler/probe --since 2h --until 1h", *SENSOR, *SPAN)
def sensor_discard(options: Namespace) -> None:
    """Leave a sensor's readings out of every view; they stay stored."""
    with required_folder(options) as folder:
        sensor = correcting.sensor_named(folder, options.sensor, options.unit)
        _correct(folder, sensor, correcting.discarding(), options)


def _correct(folder: DataFolder, sensor: Sensor, wanted: Correction, options: Namespace) -> None:
    given = (getattr(options, name, None) for name in ("since", "until"))
    span = [
        None if text is None else parse_time(text, None, folder.settings.zone()) for text in given
    ]
    made, covered = correcting.correct(folder, sensor, wanted, options.channel, *span)
    assert made.grain
    count = "" if made.action == DESCRIPTION else f" ({covered:,} readings so far)"
    print(printable(f"{sensor.name}: {made.grain.fields['object']}{count}"))
    print(f"to take it back: grainwire undo {made.grain.address[:10]}")


@command("undo", "3f9c2a71d0", option("id ID", nargs="?"), AS_JSON)
def undo_one(options: Namespace) -> None:
    with required_folder(options) as folder:
        if options.id is not None:
            one, notes = undo(folder, options.id)
            print(printable(f"undid the {one.action} of {one.subject}: {one.text}"))
            for note in notes:
                print(f"  {note}")
            return
        found = undoable(folder)
    if options.json:
        print(to_json([one._asdict() for one in found], indent=2))
    elif found:
        print_table(
            ("id", "made", "what", "of", ""),
            [(o.id, o.time_ms and format_time(o.time_ms)[:19] + "Z", *o[2:]) for o in found],
        )
    else:
        print("there is nothing to undo")


@command("timezone", "Europe/Berlin", option("zone ZONE", nargs="?"))
def set_timezone(options: Namespace) -> None:
    if options.zone is None:
        with existing_storage(options) as storage:
            print(storage.settings.zone() or "none is set: days are those of UTC")
        return
    with open_storage(data_place(options)) as storage, storage.writing.transaction():
        zone = storage.settings.set_zone(options.zone)
    print(f"today, yesterday and the days of statistics are now those of {zone}")
