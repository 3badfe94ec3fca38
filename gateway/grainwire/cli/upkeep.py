"""`verify`, `audit`, `prune` and `quarantine`."""

from argparse import Namespace

from ..ingest.replay import replay
from ..oms.errors import GrainwireError
from ..store.folder import DataFolder
from ..store.opening import as_hub
from ..store.retention import prune
from ..store.times import format_time, parse_time
from ..store.verify import faults
from ..store.wall_clock import now_ms
from .exchange import verify_file
from .keeping import waiting_note
from .options import existing_folder, local_folder, required_folder
from .output import Progress, print_table, printable, to_json


def verify(options: Namespace) -> None:
    if options.file:
        verify_file(options)
        return
    progress = Progress("checked")
    found = 0
    with required_folder(options) as folder:
        for fault in faults(folder, progress.add, options.did):
            found += 1
            print(printable(fault))
        if found:
            raise GrainwireError(f"the store is damaged ({found} found): restore it from a backup")
        others = folder.grains.count()
        hub = as_hub(folder)
        chains = hub and [m.name for m in hub.members.all()[1:] if options.did in (None, m.did)]
    rest = f", and {others} other grains" if others else ""
    rest += f"; the chains of {', '.join(chains)}" if chains else ""
    print(f"the store is whole: {progress.count} readings checked{rest}")


def audit(options: Namespace) -> None:
    with existing_folder(options) as folder:
        for entry in folder.audit.entries():
            print(to_json(entry._asdict()))


def prune_old(options: Namespace) -> None:
    before = parse_time(options.before)
    progress = Progress("removed")
    with local_folder(options) as folder:
        for count in prune(folder, before, now_ms()):
            progress.add(count)
        note = waiting_note(folder)
    print(f"removed {progress.count} readings from before {format_time(before)}{note}")


def _device_id(folder: DataFolder, name: str | None) -> bytes | None:
    if name is None:
        return None
    revoked = [d for d in folder.devices.all() if d.name == name and not folder.devices.find(name)]
    return (revoked[-1] if revoked else folder.devices.named(name)).id


def list_quarantine(options: Namespace) -> None:
    with local_folder(options) as folder:
        names = {device.id: device.name for device in folder.devices.all()}
        entries = [
            {"time": held.time_ms and format_time(held.time_ms)}
            | held.shown(names[held.device], folder.boots.get(held.boot).label)
            for _, held in folder.quarantine.entries(_device_id(folder, options.device))
        ]
    if options.json:
        for entry in entries:
            print(to_json(entry))
    elif entries:
        print_table(list(entries[0])[:-1], [list(entry.values())[:-1] for entry in entries])
    else:
        print("the quarantine is empty")


def replay_quarantine(options: Namespace) -> None:
    with local_folder(options) as folder:
        stored, refused = replay(folder, _device_id(folder, options.device))
    print(f"stored {stored}; {refused} are still invalid, and stay in the quarantine")
