"""`retention`, `prune`, `erase`, `backup` and the other commands that look after a store."""

import re
import unicodedata
from argparse import Namespace

from filelock import FileLock, Timeout

from ...ingest.replay import replay
from ...oms.errors import GrainwireError, brief
from ...store import retention
from ...store.opening import open_storage
from ...store.retention import RetentionRule
from ...store.settings import YEAR_MS
from ...store.sqlite import backup
from ...store.sqlite.folder import GATEWAY_LOCK, DataFolder, locate
from ...times import DAY_MS, duration_ms, format_time, now_ms, parse_time
from ..options import (
    FILE,
    SOURCE,
    data_path,
    data_place,
    existing_folder,
    existing_storage,
    required_folder,
    required_storage,
)
from ..output import Progress, print_table, to_json
from ..parser import command, option, switch

_LONGEST_AGE_MS = 10**6 * YEAR_MS
_SIZES = {"kb": 10**3, "mb": 10**6, "gb": 10**9}


def _age(text: str) -> int:
    if re.fullmatch(r"[\d. ]+m", text.strip().lower()):  # six minutes, or six months?
        raise GrainwireError(f"{brief(text)} could mean minutes or months: write min or mo")
    if not (age := duration_ms(text, YEAR_MS)) or age > _LONGEST_AGE_MS:
        raise GrainwireError(f"{brief(text)} is not an amount such as 12h, 90d, 4w or 2y")
    return age


def _size(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([a-z]+)", text.strip().lower())
    if not (found and found[2] in _SIZES and float(found[1]) > 0):
        raise GrainwireError(f"{brief(text)} is not an amount such as 500MB or 2GB")
    return round(float(found[1]) * _SIZES[found[2]])


@command(
    "retention set",
    "--type temperature --max-age 90d",
    option("--namespace", "for this namespace (default: any)"),
    option("--type", "for this sensor type (default: any)"),
    option("--max-age AGE", "such as 12h, 90d, 4w or 2y"),
    option("--max-size SIZE", "of the readings, such as 500MB"),
    switch("--off", "remove the rule"),
)
def retention_set(options: Namespace) -> None:
    """Make or replace a rule."""
    age = None if options.max_age is None else _age(options.max_age)
    size = None if options.max_size is None else _size(options.max_size)
    if (age is None and size is None) != options.off:
        raise GrainwireError("give --max-age, --max-size or both; or only --off")
    with DataFolder(data_path(options)) as folder:
        retention.set_rule(folder, RetentionRule(options.namespace, options.type, age, size))
    retention_list(options)


@command("retention list", "")
def retention_list(options: Namespace) -> None:
    """List the rules."""
    with existing_folder(options) as folder:
        rows = [
            (
                *(rule.namespace or "any", rule.observer_type or "any"),
                rule.max_age_ms and f"{rule.max_age_ms / DAY_MS:g}d",
                rule.max_bytes and f"{rule.max_bytes / _SIZES['mb']:g}MB",
            )
            for rule in retention.rules(folder)
        ]
    if rows:
        print_table(("namespace", "sensor type", "max age", "max size"), rows)
    else:
        print("there are no rules: everything is kept")


@command("retention apply", "")
def retention_apply(options: Namespace) -> None:
    """Apply the rules now, as a running gateway does every ten minutes."""
    progress = Progress("removed", "grains")
    with required_folder(options) as folder:
        for count in retention.apply_rules(folder, now_ms()):
            progress.add(count)
        print(f"removed {progress.count} grains{_waiting_note(folder)}")


def _waiting_note(folder: DataFolder) -> str:
    return "; what the hub has not got yet waits for a sync" if folder.replica.backlog() else ""


@command(
    "retention rollups",
    "",
    *SOURCE,
)
def retention_rollups(options: Namespace) -> None:
    """Print the hourly summaries of removed readings, as lines of JSON."""
    with existing_storage(options) as storage:
        for rollup in storage.segments.rollups(options.device, options.observer):
            print(to_json(rollup | {"hour": format_time(rollup["hour"])}))


@command(
    "preset", "gdpr", option("name", nargs="?", choices=["none", "gdpr", "ccpa", "hipaa", "sox"])
)
def preset(options: Namespace) -> None:
    with (
        open_storage(data_place(options)) if options.name else existing_storage(options) as storage
    ):
        if options.name:
            storage.settings.set("preset", options.name)
        print(storage.settings.get("preset", "none"))


@command("erase", "alice", option("user_id USER_ID"))
def erase(options: Namespace) -> None:
    with required_storage(options) as storage, storage.writing.transaction():
        count = storage.erasure.erase(unicodedata.normalize("NFC", options.user_id))
    print(f"erased {count} grains")


@command("backup", "may.db", FILE)
def back_up(options: Namespace) -> None:
    if isinstance(data_place(options), str):
        raise GrainwireError("a hub is backed up with PostgreSQL's own tools, such as pg_dump")
    with required_folder(options) as folder:
        backup.back_up(folder, options.file)
        print(f"wrote {options.file}; it needs {folder.keys.folder}, which you keep apart")


@command("restore", "may.db", FILE, switch("--overwrite", "replace the store that is there"))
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


@command("audit", "")
def audit(options: Namespace) -> None:
    with existing_storage(options) as storage:
        for entry in storage.audit.entries():
            print(to_json(entry._asdict()))


@command(
    "prune", "--before 2026-01-01", option("--before TIME", "as for query's --since", required=True)
)
def prune_old(options: Namespace) -> None:
    before = parse_time(options.before)
    progress = Progress("removed")
    with existing_folder(options) as folder:
        for count in retention.prune(folder, before, now_ms()):
            progress.add(count)
        note = _waiting_note(folder)
    print(f"removed {progress.count} readings from before {format_time(before)}{note}")


def _device_id(folder: DataFolder, name: str | None) -> bytes | None:
    if name is None:
        return None
    revoked = [d for d in folder.devices.all() if d.name == name and not folder.devices.find(name)]
    return (revoked[-1] if revoked else folder.devices.named(name)).id


@command(
    "quarantine list",
    "--device boiler",
    option("--device NAME", "of this device"),
    switch("--json", "a line of JSON each, with the bytes"),
)
def quarantine_list(options: Namespace) -> None:
    """List them, with reasons."""
    with existing_folder(options) as folder:
        entries = [
            {"time": (time_ms := one.pop("time_ms")) and format_time(time_ms)} | one
            for one in folder.quarantine.shown(_device_id(folder, options.device))
        ]
    if options.json:
        for entry in entries:
            print(to_json(entry))
    elif entries:
        print_table(list(entries[0])[:-1], [list(entry.values())[:-1] for entry in entries])
    else:
        print("the quarantine is empty")


@command("quarantine replay", "", option("--device NAME", "of this device"))
def quarantine_replay(options: Namespace) -> None:
    """Check them again, and store those that are valid now."""
    with existing_folder(options) as folder:
        stored, refused = replay(folder, _device_id(folder, options.device))
    print(f"stored {stored}; {refused} are still invalid, and stay in the quarantine")
