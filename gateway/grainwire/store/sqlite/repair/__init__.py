"""Making a whole store from a damaged one, which is kept aside.

Nothing is copied on trust. The audit chain comes first, and says which segments and grains there
should be. Each is then taken from the first source that has it sound, and all that is derived is
made anew.
"""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path

from ....oms.did import public_keys
from ....oms.errors import GrainwireError
from ....oms.upgrade import parse_stamp
from ...damage import UNREADABLE
from ...database import DamagedError
from ...devices import COPIED
from ...files import scratch_in, set_aside
from ...keys import PUT_BACK, Keys
from ...remains import Remains
from .. import backup, witness
from ..audit import HEAD, vouches
from ..connection import LocalDatabase
from ..folder import DataFolder, locate
from ..migrations import STEPS
from . import tables
from .chain import Chain
from .grains import Grains
from .pages import Pages
from .readings import Readings
from .remains import FileRemains, Labels

_SIGNATURES_TRIED = 100
_BACKUPS = 3  # the newest so many are read


@dataclass
class Outcome:
    aside: str | None = None  # where the damaged file now lies
    readings_kept: int = 0
    readings_refilled: int = 0
    readings_lost: int = 0
    grains_kept: int = 0
    grains_refilled: int = 0
    grains_lost: int = 0
    unproven: int = 0  # among those kept: their seals or entries were lost
    states_guessed: int = 0
    entries_lost: int = 0
    content_refilled: int = 0
    content_lost: int = 0
    tables_hurt: list[str] = field(default_factory=list)


def copies_of(data: Path) -> list[Path]:
    """What may hold the store's rows: its backups, and what upgrades and repairs have left."""
    file, keys = locate(data)
    left = [
        *file.parent.glob(f"{file.name}.damaged-*[0-9]"),
        *file.parent.glob(f"{file.name}.v*.bak"),
    ]
    made = [path for one in backup.history(keys) if (path := Path(one.path)).is_file()]
    return [*made[:_BACKUPS], *sorted(left, reverse=True)]


def repair(
    data: Path,
    named: Sequence[Path],
    hub: Callable[[str], Remains | None] | None = None,
    *,
    forget_keys: bool = False,
) -> Outcome:
    """No gateway may be running. `named` are read before `copies_of`. `hub` is given a DID."""
    target = locate(data)[0]
    backup.check_unused(target)  # which also moves the log into the file
    size = target.stat().st_size if target.exists() else 0
    if shutil.disk_usage(target.parent).free < size:
        raise GrainwireError(
            f"a repair needs {size / 1e6:.1f} MB free beside {target}: make room, or move that"
            " file to another disk and name it with --from"
        )
    with scratch_in(target.parent) as scratch:
        fresh, nothing = scratch / "repaired", scratch / "nothing"
        fresh.touch(0o600)
        nothing.touch()
        with DataFolder(data, file=str(fresh)) as folder:
            files = list(dict.fromkeys([target if size else nothing, *named, *copies_of(data)]))
            outcome = _rebuild(
                folder, scratch, files, () if forget_keys else named, hub, forget_keys
            )
            if fault := folder.first_fault(alone=True):
                raise DamagedError(f"the repair failed, and the store is as it was: {fault}")
        if size:
            outcome.aside = str(_set_aside(target))
        backup.put_in_place(fresh, data)
    return outcome


def _rebuild(
    folder: DataFolder,
    scratch: Path,
    paths: Sequence[Path],
    strange: Sequence[Path],
    hub: Callable[[str], Remains | None] | None,
    forget_keys: bool,
) -> Outcome:
    """The first path is the damaged file. The `strange` ones may be another gateway's."""
    database = folder.database
    with ExitStack() as stack:
        staging = stack.enter_context(closing(LocalDatabase(str(scratch / "staging"), 0)))
        for one in (staging, database):  # until it is whole, a cut may as well ruin it
            one.run_script("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
        database.run(backup.CONTENT_TABLE)
        labels, files = Labels(), []
        for path in paths:
            pages = stack.enter_context(closing(Pages(path)))
            if _is_newer(pages.version):
                raise GrainwireError(f"{path} is from a newer grainwire: upgrade this one")
            files += [FileRemains(pages, database, labels, strays=s) for s in (False, True)]
        signers = _signers(folder.keys, files, labels, forget_keys)
        for number, path in enumerate(paths):
            if path in strange and not _is_by(files[2 * number : 2 * number + 2], signers[0]):
                raise GrainwireError(f"{path} is no backup that was made with this gateway's key")
        sources: list[Remains] = [*files, *filter(None, [hub and hub(signers[0])])]
        with staging.transaction(), database.transaction():
            chain = Chain(folder, staging)
            chain.rebuild(sources, signers, _known_head(folder.keys, files[0]))
            if chain.is_anothers and not forget_keys:
                key = folder.keys.folder / "gateway.json"
                raise GrainwireError(f"{key} is not the key that signed this store: {PUT_BACK}")
            tables.save_devices(folder, files, not chain.lost)
            tables.save_settings(folder, files, not chain.lost)
            readings = Readings(folder, chain, files)
            readings.save(sources, labels)
            grains = Grains(folder, chain, forget_keys)
            grains.save(sources, files)
            outcome = Outcome(
                None,
                *(readings.kept, readings.refilled, readings.lost),
                *(grains.kept, grains.refilled, grains.lost),
                *(readings.unproven + grains.unproven, grains.guessed, chain.lost),
                *_save_content(folder, files[2:]),
                tables.save_the_rest(folder, files),
            )
            database.run(f"DROP TABLE {backup.CONTENT}")
            counts = {name: count for name, count in asdict(outcome).items() if count}
            folder.audit.append("repair", "", json.dumps(counts))
    database.run("PRAGMA journal_mode = WAL")
    subjects = folder.keys.folder / "subjects"
    if forget_keys and subjects.exists() and not folder.keys.has("master"):
        set_aside(subjects, "forgotten")  # without that they open nothing
    return outcome


def _is_newer(version: int) -> bool:
    """A number far ahead that is ours with one bit flipped, or is past all reason, is damage."""
    ours = len(STEPS)
    return ours < version < 1000 and (version < 2 * ours or (version ^ ours).bit_count() > 1)


def _signers(keys: Keys, files: Sequence[FileRemains], labels: Labels, forget: bool) -> list[str]:
    """Today's key, and then any other that the store names."""
    path = keys.folder / "gateway.json"
    if not (path.exists() or forget) and any(next(one.entries(), None) for one in files):
        raise GrainwireError(f"{path} is missing: {PUT_BACK}")
    keys.folder.mkdir(mode=0o700, exist_ok=True)
    try:
        own = keys.gateway_did
    except GrainwireError:
        if not forget:
            raise
        set_aside(path, "forgotten")
        own = keys.gateway_did
    named = {parse_stamp(t).gateway_did for texts in labels.stamps.values() for t in texts if t}
    named |= {head.signer} if (head := witness.read(keys)) else set()
    usable = []
    for did in sorted(named - {own}, key=str):
        with suppress(*UNREADABLE):
            public_keys(did, {})
            usable.append(did)
    return [own, *usable]


def _is_by(files: Sequence[FileRemains], did: str) -> bool:
    signed = (kept for one in files for kept in one.entries() if kept.signature)
    if any(vouches(did, *kept[1:]) for kept in islice(signed, _SIGNATURES_TRIED)):
        return True
    # Another gateway's store has our stamps too, once it has imported our readings.
    has_copies = any(row["id"].startswith(COPIED) for one in files for row in one.rows("devices"))
    stamps = (row["text"] for one in files for row in one.rows_twice("stamps", "text"))
    return not has_copies and any(did in text for text in stamps)


def _known_head(keys: Keys, own: FileRemains) -> int:
    noted = [row["value"] for row in own.rows("settings") if row["name"] == HEAD]
    noted += [head.seq] if (head := witness.read(keys)) else []
    return max((seq for seq in noted if isinstance(seq, int)), default=1)


def _save_content(folder: DataFolder, backups: Sequence[FileRemains]) -> tuple[int, int]:
    """How many files were refilled, and how many damaged ones were not."""
    content = folder.content
    damaged, refilled = content.set_damaged_aside(), 0

    def is_wanted(digest: str) -> bool:
        return content.size(digest) is None and folder.grains.is_cited(digest)

    for one in backups:
        rows = (tuple(row.values()) for row in one.rows(backup.CONTENT))
        refilled += backup.unpack_content(folder, rows, is_wanted)
    return refilled, sum(content.size(digest) is None for digest in damaged)


def _set_aside(target: Path) -> Path:
    aside = set_aside(target, "damaged")
    with suppress(FileNotFoundError):
        os.rename(f"{target}-wal", f"{aside}-wal")
    return aside
