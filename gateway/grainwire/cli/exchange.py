"""`import`, `export`, and `verify` of a file."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..exchange import exporting, importing
from ..oms.did import Documents
from ..oms.errors import GrainwireError
from ..store.folder import DataFolder
from .options import data_path, filter_of, has_store, required_folder
from .output import Progress, printable


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        try:
            if not file.seekable():
                raise GrainwireError("a pipe cannot be read twice: save it to a file first")
            yield file
        except GrainwireError as error:
            raise GrainwireError(f"{path}: {printable(error)}") from None


def _checked(file: IO[bytes], documents: Documents, did: str | None) -> importing.Checked:
    checked = importing.check(file, documents, Progress("checked", "grains").add)
    if did is not None and checked.signer != did:
        raise GrainwireError(f"it is signed by {checked.signer or 'nobody'}, not by {did}")
    return checked


def import_files(options: Namespace) -> None:
    refused = 0
    with DataFolder(data_path(options)) as folder:
        for path in options.files:
            progress = Progress("imported", "grains")
            importer = importing.Importer(
                folder, progress.add, lambda text: print(printable(text), file=sys.stderr)
            )
            with _opened(path) as file:
                _checked(file, folder.settings.documents(), options.did)
                importer.run(file)
            outcome = importer.outcome
            refused += outcome.refused
            print(f"{path}: imported {outcome.added} grains; {outcome.known} were here already")
    if refused:
        raise GrainwireError(f"this store's policies refused {refused} changes; the rest were made")


def export(options: Namespace) -> None:
    if options.file.exists() and not options.overwrite:
        raise GrainwireError(f"{options.file} exists: name a new file, or add --overwrite")
    progress = Progress("exported", "grains")
    with required_folder(options) as folder:
        choice = (filter_of(options), options.limit, not options.uncompressed)
        left_out = exporting.export(folder, options.file, *choice, progress.add)
        did = folder.keys.gateway_did
    signed = options.file.suffix.lower() == ".mg"
    note = f"signed by {did}" if signed else "with no signature or manifest: only .mg has them"
    print(f"exported {progress.count} grains to {options.file}, {note}")
    if left_out:
        print(f"left out {left_out} signed grains, which areev cannot read", file=sys.stderr)


def verify_file(options: Namespace) -> None:
    documents: Documents = {}
    if has_store(options):
        with required_folder(options) as folder:
            documents = folder.settings.documents()
    with _opened(options.file) as file:
        checked = _checked(file, documents, options.did)
    origin = f"signed by {printable(checked.signer)}" if checked.signer else "not signed"
    note = f"; {checked.deviating} deviate from OMS" if checked.deviating else ""
    print(f"{options.file} is whole: {checked.grains} grains, {origin}{note}")
