"""`retention`, `preset`, `erase`, `backup` and `restore`: what is kept, and for how long."""

import re
import unicodedata
from argparse import Namespace

from filelock import FileLock, Timeout

from ..oms.errors import GrainwireError, brief
from ..store import backup, retention
from ..store.folder import GATEWAY_LOCK, DataFolder, locate
from ..store.opening import open_folder
from ..store.replica.state import Replica
from ..store.settings import YEAR_MS
from ..store.times import format_time
from ..store.wall_clock import now_ms
from .options import data_path, data_place, existing_folder, local_folder, required_folder
from .output import Progress, print_table, to_json

_AGES = {"h": 3_600_000, "d": 86_400_000, "w": 604_800_000, "y": YEAR_MS}
_SIZES = {"kb": 10**3, "mb": 10**6, "gb": 10**9}


def _amount(text: str | None, units: dict[str, int], example: str) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([a-z]+)", text.strip().lower())
    if not (found and found[2] in units and float(found[1]) > 0):
        raise GrainwireError(f"{brief(text)} is not an amount such as {example}")
    return round(float(found[1]) * units[found[2]])


def set_rule(options: Namespace) -> None:
    age = _amount(options.max_age, _AGES, "12h, 90d, 4w or 2y")
    size = _amount(options.max_size, _SIZES, "500MB or 2GB")
    if (age is None and size is None) != options.off:
        raise GrainwireError("give --max-age, --max-size or both; or only --off")
    with DataFolder(data_path(options)) as folder:
        retention.set_rule(folder, retention.Rule(options.namespace, options.type, age, size))
    list_rules(options)


def list_rules(options: Namespace) -> None:
    with local_folder(options) as folder:
        rows = [
            (
                *(rule.namespace or "any", rule.observer_type or "any"),
                rule.max_age_ms and f"{rule.max_age_ms / _AGES['d']:g}d",
                rule.max_bytes and f"{rule.max_bytes / _SIZES['mb']:g}MB",
            )
            for rule in retention.rules(folder)
        ]
    if rows:
        print_table(("namespace", "sensor type", "max age", "max size"), rows)
    else:
        print("there are no rules: everything is kept")


def apply_rules(options: Namespace) -> None:
    data_path(options)  # a hub has no retention
    progress = Progress("removed", "grains")
    with required_folder(options) as folder:
        for count in retention.apply_rules(folder, now_ms()):
            progress.add(count)
        print(f"removed {progress.count} grains{waiting_note(folder)}")


def waiting_note(folder: DataFolder) -> str:
    return "; what the hub has not got yet waits for a sync" if Replica(folder).backlog() else ""


def rollups(options: Namespace) -> None:
    with existing_folder(options) as folder:
        for rollup in folder.removal.rollups(options.device, options.observer):
            print(to_json(rollup | {"hour": format_time(rollup["hour"])}))


def preset(options: Namespace) -> None:
    with open_folder(data_place(options)) if options.name else existing_folder(options) as folder:
        if options.name:
            folder.settings.set("preset", options.name)
        print(folder.settings.get("preset", "none"))


def erase(options: Namespace) -> None:
    with required_folder(options) as folder, folder.writing.transaction():
        count = folder.erasure.erase(unicodedata.normalize("NFC", options.user_id))
    print(f"erased {count} grains")


def back_up(options: Namespace) -> None:
    if isinstance(data_place(options), str):
        raise GrainwireError("a hub is backed up with PostgreSQL's own tools, such as pg_dump")
    if not options.file.parent.is_dir():
        raise GrainwireError(f"there is no folder {options.file.parent}")
    with required_folder(options) as folder:
        backup.back_up(folder, options.file)
        print(f"wrote {options.file}; it needs {folder.keys.folder}, which you keep apart")


def restore(options: Namespace) -> None:
    file, keys = locate(data_path(options))
    if not (keys / "gateway.json").exists():
        raise GrainwireError(f"put the store's keys in {keys} first")
    try:
        with FileLock(file.with_name(GATEWAY_LOCK), timeout=0, mode=0o600):
            if file.exists() and not options.overwrite:
                raise GrainwireError(f"{file} exists: add --overwrite to replace all that it holds")
            backup.restore(data_path(options), options.file)
    except Timeout:
        raise GrainwireError("stop the gateway first") from None
    print(f"restored {options.file}")
