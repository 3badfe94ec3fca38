"""`backup`, `restore` and `repair`."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ...oms.errors import GrainwireError, printable
from ...store.damage import REPAIR, UNREADABLE
from ...store.database import is_other_trouble
from ...store.opening import open_hub
from ...store.remains import Remains
from ...store.sqlite import backup, checkup, repair
from ...store.sqlite.folder import GATEWAY_LOCK, DataFolder, locate
from ..options import (
    FILE,
    data_path,
    data_place,
    has_store,
    required_folder,
    secret,
    tidy_if_stopped,
)
from ..parser import MANY, command, option, switch
from .fleet import hub_url

_PASSPHRASE = "GRAINWIRE_BACKUP_PASSPHRASE"
_SHORTEST_PASSPHRASE = 8


def _passphrase() -> str:
    return secret("the backup's passphrase", _PASSPHRASE)


def _new_passphrase() -> str:
    if len(passphrase := _passphrase()) < _SHORTEST_PASSPHRASE:
        raise GrainwireError(f"a passphrase has at least {_SHORTEST_PASSPHRASE} characters")
    if secret("it again", _PASSPHRASE) != passphrase:
        raise GrainwireError("the two passphrases differ")
    return passphrase


@command(
    "backup",
    "may.db",
    FILE,
    switch(
        "--with-keys",
        f"enclose the keys, under a passphrase that is asked for, or is in {_PASSPHRASE}",
    ),
    option("--config FILE", "the settings to enclose (default: grainwire.toml)", type=Path),
)
@tidy_if_stopped()
def back_up(options: Namespace) -> None:
    if isinstance(data_place(options), str):
        raise GrainwireError("a hub is backed up with PostgreSQL's own tools, such as pg_dump")
    if options.config and not options.config.is_file():
        raise GrainwireError(f"there is no file {options.config}")
    with required_folder(options) as folder:
        passphrase = _new_passphrase() if options.with_keys else None
        for what in backup.back_up(folder, options.file, options.config, passphrase):
            print(f"note: it leaves out {what}", file=sys.stderr)
        if options.with_keys:
            print(f"wrote {options.file}, with the keys; `grainwire restore` needs the passphrase")
        else:
            print(f"wrote {options.file}; it needs {folder.keys.folder}, which you keep apart")


@contextmanager
def _without_a_gateway(options: Namespace) -> Iterator[Path]:
    file = locate(data_path(options))[0]
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with FileLock(file.with_name(GATEWAY_LOCK), timeout=0, mode=0o600):
            yield file
    except Timeout:
        raise GrainwireError("stop the gateway first") from None


@command("restore", "may.db", FILE, switch("--overwrite", "replace the store that is there"))
@tidy_if_stopped()
def restore(options: Namespace) -> None:
    with _without_a_gateway(options) as file:
        if file.exists() and file.stat().st_size and not options.overwrite:
            raise GrainwireError(f"{file} exists: add --overwrite to replace all that it holds")
        notes = backup.restore(data_path(options), options.file, _passphrase)
    print(f"restored {options.file}")
    for note in notes:
        print(f"note: {note}", file=sys.stderr)


@command(
    "repair",
    "--from may.db",
    option(
        "--from FILE",
        "refill from this backup too; may be repeated",
        type=Path,
        dest="copies",
        **MANY,
    ),
    option("--hub URL", "refill from this hub (default: the gateway's own setting)"),
    option("--config FILE", "the gateway's settings file", type=Path, dest="settings_file"),
    switch("--forget-keys", "give up on missing keys, and on what only they can open"),
)
@tidy_if_stopped()
def repair_store(options: Namespace) -> None:
    data = data_path(options)
    url = hub_url(options.hub) if options.hub or os.environ.get("GRAINWIRE_HUB") else ""
    if not (has_store(options) or options.copies):
        raise GrainwireError(f"there is no store in {data}")
    with _without_a_gateway(options), ExitStack() as opened:
        is_asked = options.copies or "hub" in options.typed or options.forget_keys
        if not is_asked and _first_fault(data) is None:
            print("the store is whole: there is nothing to repair")
            return
        copies = [path.absolute() for path in options.copies]
        for path in dict.fromkeys([*copies, *repair.copies_of(data)]):
            print(f"also reading {printable(path)}", flush=True)

        def hub(did: str) -> Remains | None:
            from ...store.postgres.remains import HubRemains

            try:
                return HubRemains(opened.enter_context(open_hub(url, create=False)).database, did)
            except GrainwireError as error:
                if "hub" in options.typed:
                    raise
                print(f"note: going on without the hub: {error}", file=sys.stderr)
                return None

        outcome = repair.repair(data, copies, hub if url else None, forget_keys=options.forget_keys)
    for line in _report(outcome):
        print(line)


def _report(done: repair.Outcome) -> Iterator[str]:
    for what, *counts in (
        ("readings", done.readings_kept, done.readings_refilled, done.readings_lost),
        ("other grains", done.grains_kept, done.grains_refilled, done.grains_lost),
    ):
        yield "{}: {} kept, {} refilled, {} lost".format(what, *counts)
    for count, text in (
        (
            done.entries_lost,
            "entries of the audit chain are lost, so more grains may be gone than is counted",
        ),
        (done.unproven, "of those kept fit their addresses, but had lost their seals"),
        (done.states_guessed, "grains had a damaged state, which was made again from the chain"),
        (done.content_refilled, "content files were refilled"),
        (done.content_lost, "content files were damaged, and are set aside"),
    ):
        if count:
            yield f"{count} {text}"
    if done.tables_hurt:
        yield f"rows may be lost from: {', '.join(done.tables_hurt)}"
    if done.grains_lost:
        yield "a lost grain may have been a rule or a goal: check `grainwire rule list`"
    if done.readings_lost or done.grains_lost:
        yield "if a backup or a hub has what was lost, repair again with --from or --hub"
    yield "the store is whole again" + (f"; the damaged file is {done.aside}" if done.aside else "")


def _first_fault(data: Path) -> str | None:
    try:
        with DataFolder(data) as folder:
            if (fault := folder.first_fault()) is None:
                checkup.note(folder, None)
            return fault
    except UNREADABLE as error:
        if is_other_trouble(error) and not (locate(data)[1] / "gateway.json").exists():
            raise  # it may be no store at all
        return str(error)


def damage_behind(options: Namespace) -> str | None:
    """For a command that has failed in an unforeseen way: what to say, if damage explains it."""
    with suppress(GrainwireError, OSError), required_folder(options) as folder:
        if fault := folder.first_fault():
            checkup.note(folder, fault)
            return f"the store is damaged: {fault}; {REPAIR}"
    return None
