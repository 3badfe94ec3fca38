"""`retention`, `prune`, `erase` and the other commands that say what a store keeps."""

import re
import sys
import unicodedata
from argparse import Namespace

from ...ingest.replay import replay
from ...links import host
from ...oms.errors import GrainwireError, brief
from ...store import retention
from ...store.erasure import Reach
from ...store.jumps import Jumps
from ...store.opening import open_storage
from ...store.retention import RetentionRule
from ...store.sqlite.folder import DataFolder
from ...store.stats import rollups
from ...times import DAY_MS, format_time, now_ms, parse_time
from ..options import (
    SOURCE,
    age_option,
    data_path,
    data_place,
    existing_folder,
    existing_storage,
    required_folder,
    required_storage,
)
from ..output import Progress, print_table, to_json
from ..parser import command, option, switch

_NOTABLE_MS = 60_000
_SIZES = {"kb": 10**3, "mb": 10**6, "gb": 10**9}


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
    option("--max-age AGE", "how long to keep them, such as 90d or 2y"),
    option("--max-size SIZE", "how much room they may take, such as 500MB"),
    switch("--off", "remove the rule"),
)
def retention_set(options: Namespace) -> None:
    """Make or replace a rule that removes old grains."""
    age = None if options.max_age is None else age_option(options.max_age)
    size = None if options.max_size is None else _size(options.max_size)
    if (age is None and size is None) != options.off:
        raise GrainwireError("give --max-age, --max-size or both; or only --off")
    with DataFolder(data_path(options)) as folder:
        _look_at_the_clock(folder)
        retention.set_rule(folder, RetentionRule(options.namespace, options.type, age, size))
    retention_list(options)


@command("retention list", "")
def retention_list(options: Namespace) -> None:
    """List the retention rules."""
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


def _look_at_the_clock(folder: DataFolder) -> Jumps:
    """A store that has never watched the clock, and had no rule, has missed nothing."""
    known, now = Jumps.load(folder.database), host.now()
    known = known if known.host_boot or retention.rules(folder) else Jumps()
    clock = known.after(host.boot_id(), now.wall_ms, now.mono_ms, sure=False)
    if clock.is_news_to(known):
        clock.save(folder.database)
    return clock


@command("retention apply", "", switch("--trust-clock", "count the clock's jumps as age too"))
def retention_apply(options: Namespace) -> None:
    """Apply the rules now, as a running gateway does every ten minutes."""
    progress = Progress("removed", "grains")
    with required_folder(options) as folder:
        clock = _look_at_the_clock(folder)
        if options.trust_clock:
            (clock := clock.believed()).save(folder.database)
        for count in retention.apply_rules(folder, clock):
            progress.add(count)
        print(f"removed {progress.count} grains{_waiting_note(folder)}")
        _note_jump(retention.held_back_ms(folder), "add --trust-clock")


def _note_jump(held_ms: int, remedy: str) -> None:
    if held_ms >= _NOTABLE_MS:
        jump = f"the clock has jumped {held_ms / DAY_MS:,.1f} days ahead"
        print(
            f"note: {jump}, which is not counted as age; if it is right, {remedy}", file=sys.stderr
        )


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
        for rollup in rollups(storage, options.device, options.observer):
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


@command(
    "erase",
    "alice --everywhere",
    option("user_id USER_ID"),
    switch("--everywhere", "also what has the person as its subject, object, session or run"),
    switch("--dry-run", "list the grains' addresses, and erase nothing"),
)
def erase(options: Namespace) -> None:
    person = unicodedata.normalize("NFC", options.user_id)
    with required_storage(options) as storage:
        if options.dry_run:
            with storage.database.snapshot():
                _list_reach(storage.erasure.reach(person), options.everywhere)
            return
        with storage.database.urgently(), storage.writing.transaction():
            erased = storage.erasure.erase(person, everywhere=options.everywhere)
            held = [one for one in erased.content if storage.content.size(one) is not None]
        files = sum(storage.content.size(digest) is None for digest in held)
    print(f"erased {erased.grains} grains" + (f" and {files} content files" if held else ""))
    for shortfall in erased.left.shortfalls("--everywhere"):
        print(f"note: {shortfall}")


def _list_reach(reach: Reach, everywhere: bool) -> None:
    rows = [row for row in reach.rows(everywhere) if not row.state.is_source]
    for row in rows:
        print(row.grain.address)
    print(f"would erase {len(rows) + reach.readings * everywhere} grains")
    left = reach._replace(naming=[], readings=0) if everywhere else reach
    for shortfall in left.shortfalls("--everywhere"):
        print(f"note: {shortfall}")


@command("audit", "")
def audit(options: Namespace) -> None:
    with existing_storage(options) as storage:
        for entry in storage.audit.entries():
            print(to_json(entry._asdict()))


@command(
    "prune",
    "--before 2026-01-01",
    option("--before TIME", "a date, or an age such as 90d", required=True),
)
def prune_old(options: Namespace) -> None:
    now = now_ms()
    progress = Progress("removed")
    with existing_folder(options) as folder:
        before = asked = parse_time(options.before, now, zone := folder.settings.zone())
        clock = _look_at_the_clock(folder)
        if now - before > 0:  # an age goes by the clock, which may have jumped
            before = parse_time(options.before, now - clock.held_back_ms(now - before), zone)
            _note_jump(asked - before, "give a date")
        for count in retention.prune(folder, before, clock):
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
    SOURCE[0],
    switch("--json", "print lines of JSON, with the bytes"),
)
def quarantine_list(options: Namespace) -> None:
    """List the readings that were refused, with the reasons."""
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


@command("quarantine replay", "", SOURCE[0])
def quarantine_replay(options: Namespace) -> None:
    """Check the refused readings again, and store those that are valid now."""
    with existing_folder(options) as folder:
        stored, refused = replay(folder, _device_id(folder, options.device))
    print(f"stored {stored}; {refused} are still invalid, and stay in the quarantine")
