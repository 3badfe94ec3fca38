"""`import`, `export` and `verify`."""

import codecs
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO

from ...exchange import content, exporting, from_table, importing
from ...exchange.choices import Choices, Notes
from ...exchange.history import History
from ...exchange.importing import TABLES, is_bag, kind_of
from ...exchange.staging import Staging
from ...oms.did import Documents
from ...oms.errors import GrainwireError, brief, printable
from ...store.damage import REPAIR
from ...store.devices import check_name
from ...store.keys import PUT_BACK
from ...store.opening import open_storage, own_folder
from ...store.sqlite import checkup
from ...store.sqlite.folder import DataFolder
from ...store.storage import Storage
from ...store.undo import recording
from ...times import parse_zone
from ..options import (
    FILE,
    FILTERS,
    RAW,
    data_place,
    existing_storage,
    filter_of,
    has_store,
    required_storage,
    tidy_if_stopped,
)
from ..output import Progress
from ..parser import MANY, command, count, option, switch

_TABLE = (
    option("--device NAME", "the device that the readings belong to (default: imported)"),
    option("--timezone --tz ZONE", "the zone of times that name none (default: UTC)"),
    option("--date-order", "how to read 01/02/2026", choices=["dmy", "mdy", "ymd"]),
    option("--decimal", "the decimal mark", choices=["point", "comma"]),
    option("--encoding", "the text's encoding (default: UTF-8 or UTF-16, else Windows-1252)"),
    option("--separator CHARACTER", "what separates cells; also tab or space"),
    option("--header-line N", "the line that has the headings", type=count),
    option("--headings A,B,...", "the headings to use"),
    option("--time-column COLUMN", "holds the time, or a part of it; may be repeated", **MANY),
    option("--time-format FORMAT", "a strptime pattern, excel, or s or ms counted from --start"),
    option(
        "--start TIME",
        "when each run of a logger began, or the time of JSON grains that have none",
        **MANY,
    ),
    option("--by COLUMN", "names each row's sensor; may be repeated", **MANY),
    option("--missing CODE", "a code for no value, such as -9999; may be repeated", **MANY),
    option("--text COLUMN", "import this column as text; may be repeated", **MANY),
    option("--skip COLUMN", "leave out a column, or a bag's topic; may be repeated", **MANY),
)

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if not file.seekable():  # a pipe, and a file is read more than once
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        with _naming(path):
            yield file


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except GrainwireError as error:
        raise GrainwireError(f"{path}: {printable(error)}") from None


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _checked(
    file: IO[bytes],
    documents: Documents,
    did: str | None,
    choices: Choices,
    notes: Notes,
    staging: Staging | None = None,
) -> importing.Checked:
    with Progress("checked", "grains") as progress:
        checked = importing.check(file, documents, progress.add, choices, notes, staging)
    if did is not None and checked.signer != did:
        raise GrainwireError(f"it is signed by {checked.signer or 'nobody'}, not by {did}")
    return checked


def _choices(options: Namespace) -> Choices:
    given = {name: getattr(options, name) for name in Choices.__dataclass_fields__}
    if options.device is not None:
        check_name(options.device)
    if options.encoding:
        try:
            codecs.encode("", options.encoding).decode(options.encoding)
        except (LookupError, TypeError, AttributeError):
            raise GrainwireError(f"{brief(options.encoding)} is not a known encoding") from None
    separator = _SEPARATORS.get(options.separator, options.separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise GrainwireError("--separator is one character, or tab or space")
    if options.time_format not in (None, "s", "ms", "excel") and "%" not in options.time_format:
        raise GrainwireError("--time-format is s, ms, excel or a pattern such as '%d.%m.%Y %H:%M'")
    given["separator"] = separator
    given["timezone"] = parse_zone(options.timezone) if options.timezone else None
    given["headings"] = options.headings.split(",") if options.headings else ()
    return Choices(**given)


@command(
    "import",
    "cellar.csv --device cellar --timezone Europe/Berlin",
    option("files FILE", type=Path, nargs="+"),
    option("--did", "import only what this identity has signed"),
    switch("--dry-run", "read and report, but store nothing"),
    switch("--skip-bad", "leave out and name bad rows, cells, grains and messages"),
    *_TABLE,
)
def import_files(options: Namespace) -> None:
    choices, refused = _choices(options), 0
    with (
        existing_storage(options)
        if options.dry_run
        else open_storage(data_place(options)) as storage
    ):
        for path in options.files:
            notes = Notes(choices.skip_bad)
            if is_bag(path):
                with _naming(path), recording(storage, path.absolute().name):
                    result = _import_bag(storage, path, options, choices, notes)
            else:
                with _opened(path) as file, recording(storage, path.name):
                    if kind_of(file) in TABLES:
                        result = _import_table(storage, file, options, choices, notes)
                    else:
                        result, refusals = _import_grains(storage, path, file, options, notes)
                        refused += refusals
            print(f"{path}: {result}", flush=True)
            for note in notes.all():
                print(f"  {printable(note)}", flush=True)
    if refused:
        raise GrainwireError(f"this store's policies refused {refused} changes; the rest were made")


def _folder_for(what: str, storage: Storage, options: Namespace) -> DataFolder:
    """Readings that are no grains yet have no signer, and only a gateway can file them."""
    if options.did is not None:
        raise GrainwireError(f"it is signed by nobody, not by {options.did}")
    return own_folder(storage, f"import {what} on a gateway, which then sends it to the hub")


def _import_bag(
    storage: Storage, path: Path, options: Namespace, choices: Choices, notes: Notes
) -> str:
    from ...exchange.ros.from_bag import BagImport  # it loads numpy, which no other import needs

    with closing(BagImport(_folder_for("a bag", storage, options), path, choices, notes)) as bag:
        with Progress("read", "messages") as progress:
            bag.read(progress.add)
        with Progress("imported", "readings") as progress:
            bag.file(progress.add, pretend=options.dry_run)
        return f"{'would import' if options.dry_run else 'imported'} {bag.outcome()}"


def _import_table(
    storage: Storage, file: IO[bytes], options: Namespace, choices: Choices, notes: Notes
) -> str:
    own = _folder_for("a table", storage, options)
    with closing(History(own, choices.device, notes)) as history:
        with Progress("read", total=2 * file.seek(0, 2)) as progress:
            from_table.read(file, kind_of(file), history, choices, notes, progress.add)
        with Progress("imported", "readings", history.size) as progress:
            history.file(progress.add, pretend=options.dry_run)
        for line in history.summary():
            notes.add(line)
    verb = "would import" if options.dry_run else "imported"
    return f"{verb} {history.added} readings; {history.known} were here already"


def _import_grains(
    storage: Storage, path: Path, file: IO[bytes], options: Namespace, notes: Notes
) -> tuple[str, int]:
    choices = _choices(options)
    if choices.device:
        notes.add("--device is for tables: these grains were kept as they are")
    documents = storage.settings.documents()
    if options.dry_run:
        return f"holds {_checked(file, documents, options.did, choices, notes).grains} grains", 0
    with closing(Staging()) as staging:
        count = _checked(file, documents, options.did, choices, notes, staging).grains
        carried = content.receive(storage, path)
        notes.count("content files taken", carried.files)
        notes.count(f"content files that {content.beside(path)} lacks", carried.absent)
        with Progress("imported", "grains", count) as progress:
            importer = importing.Importer(storage, progress.add, _tell)
            importer.store(staging)
    outcome = importer.outcome
    return f"imported {outcome.added} grains; {outcome.known} were here already", outcome.refused


@command(
    "export",
    "week.csv --since 7d",
    FILE,
    *FILTERS,
    option("--limit N", "only the oldest N", type=count),
    RAW,
    switch("--ros", "write FILE.mcap as a ROS 2 bag, with standard messages in SI units"),
    switch("--uncompressed", "do not compress an .mg file"),
    switch("--overwrite", "replace FILE"),
    switch(
        "--content",
        "also copy the grains' images and other large content to FILE.content",
    ),
)
@tidy_if_stopped()
def export(options: Namespace) -> None:
    if options.file.exists() and not options.overwrite:
        raise GrainwireError(f"{options.file} exists: name a new file, or add --overwrite")
    ending = options.file.suffix.lower()
    if options.content and ending not in exporting.GRAIN_ENDINGS:
        raise GrainwireError(f"--content is for {', '.join(exporting.GRAIN_ENDINGS)} files")
    with ExitStack() as stack:
        storage = stack.enter_context(required_storage(options))
        wanted = filter_of(options, storage.settings.zone())
        counted = options.limit is None and ending not in exporting.GRAIN_ENDINGS
        total = storage.queries.count(wanted) if counted else None
        progress = stack.enter_context(Progress("exported", "grains", total))
        told: list[str] = []
        choice = (wanted, options.limit, not options.uncompressed)
        flags = (options.content, options.raw, options.ros)
        left_out = exporting.export(
            storage, options.file, *choice, progress.add, told.append, *flags
        )
        note = f", signed by {storage.keys.gateway_did}" if ending == ".mg" else ""
        carried = content.send(storage, options.file) if options.content else None
    if ending in (".mgs", ".mgb"):
        note = ", with no signature or manifest: only .mg has them"
    print(f"exported {progress.count} grains to {options.file}{note}")
    if carried:
        absent = f"; {carried.absent} are not in this store" if carried.absent else ""
        print(f"copied {carried.files} content files to {content.beside(options.file)}{absent}")
    for note in told:
        _tell(note)
    if left_out:
        print(f"left out {left_out} signed grains, which areev cannot read", file=sys.stderr)


def _verify_file(options: Namespace) -> None:
    documents: Documents = {}
    if has_store(options):
        with required_storage(options) as storage:
            documents = storage.settings.documents()
    with _opened(options.file) as file:
        checked = _checked(file, documents, options.did, Choices(), Notes())
    carried = content.receive(None, options.file)
    if carried.absent:
        _tell(f"note: {content.beside(options.file)} lacks {carried.absent} content files")
    origin = f"signed by {printable(checked.signer)}" if checked.signer else "not signed"
    note = f"; {checked.deviating} deviate from OMS" if checked.deviating else ""
    note += f", with {carried.files} content files" if carried.files else ""
    print(f"{options.file} is whole: {checked.grains} grains, {origin}{note}")


@command(
    "verify",
    "week.mg",
    option("file FILE", type=Path, nargs="?"),
    option("--did", "the identity that must have signed it"),
)
def verify(options: Namespace) -> None:
    if options.file:
        _verify_file(options)
        return
    progress = Progress("checked")
    found = 0
    with required_storage(options) as storage:
        own = storage if isinstance(storage, DataFolder) and options.did is None else None
        for fault in storage.faults(progress.add, options.did):
            found += 1
            if own:
                checkup.note(own, fault)
            print(printable(fault))
        if found:
            advice = REPAIR if own else "restore it from a backup"
            raise GrainwireError(f"the store is damaged ({found} found): {advice}")
        if own:
            checkup.note(own, None)
        if locked := sum(storage.grains.locked().values()):
            _tell(f"note: {locked:,} personal grains cannot be read, for want of a key: {PUT_BACK}")
        others = storage.grains.count()
        gateways = storage.replication().get("gateways", [])
    chains = [one["name"] for one in gateways if options.did in (None, one["did"])]
    rest = f", and {others} other grains" if others else ""
    rest += f"; the chains of {', '.join(chains)}" if chains else ""
    print(f"the store is whole: {progress.count} readings checked{rest}")
