"""One harm to a copy of the store: what is read, what is taken in, and what a repair keeps."""

import json
import logging
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import NamedTuple

from grainwire import GrainwireError
from grainwire.ingest.clock import Clock, Moment
from grainwire.ingest.committer import Committer
from grainwire.ingest.reception import Reception
from grainwire.ingest.roster import Roster
from grainwire.store.sqlite.folder import DATABASE_NAME, DataFolder
from simulator.world import START_MS

from .commands import Said, attempt
from .original import PAGE, Original, kept_rows, numbers

KINDS = ("zeroed page", "page of noise", "flipped bit", "cut short", "log dropped")
_TRIES = 4  # of a commit, which goes round more of the damage each time


class Harm(NamedTuple):
    kind: str
    at: int  # a byte of the file; for a dropped log, how many of its bytes remain
    bit: int = 0


@dataclass
class Result:
    counts: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)


def harms(original: Original, flips: int, seed: int = 0) -> list[Harm]:
    chance, size = Random(seed), len(original.bytes)
    pages = range(0, size, PAGE)
    used = [at for at in range(size) if any(original.bytes[at & ~7 : (at & ~7) + 8])]
    log = (original.with_log / f"{DATABASE_NAME}-wal").stat().st_size
    return [
        *(Harm(kind, at) for kind in KINDS[:2] for at in pages),
        *(Harm(KINDS[2], chance.choice(used), chance.randrange(8)) for _ in range(flips)),
        *(Harm(KINDS[3], at) for at in (0, *chance.sample(range(size), flips // 25))),
        *(Harm(KINDS[4], at) for at in (0, *chance.sample(range(log), flips // 50))),
    ]


class Trial:
    def __init__(self, original: Original, harm: Harm, scratch: Path) -> None:
        self.result = Result()
        self._original = original
        self._harm = harm
        self._data, self._other = scratch / "read", scratch / "written"
        self._warnings = _Warnings()

    def play(self) -> Result:
        log = logging.getLogger("grainwire")
        log.addHandler(self._warnings)
        try:
            for data in (self._data, self._other):
                self._damage(data)
            self._read()
            self._repair()
            self._write()
        except Exception as error:
            raise RuntimeError(f"{self._harm} gave a traceback") from error
        finally:
            log.removeHandler(self._warnings)
            shutil.rmtree(self._data.parent)
        self.result.counts["cases"] += 1
        return self.result

    def _damage(self, data: Path) -> None:
        kind, at, bit = self._harm
        shutil.copytree(self._original.with_log if kind == KINDS[4] else self._original.data, data)
        path = data / (f"{DATABASE_NAME}-wal" if kind == KINDS[4] else DATABASE_NAME)
        content = bytearray(path.read_bytes())
        if kind == KINDS[2]:
            content[at] ^= 1 << bit
        elif kind in KINDS[:2]:
            content[at : at + PAGE] = (
                bytes(PAGE) if kind == KINDS[0] else Random(at).randbytes(PAGE)
            )
        else:
            del content[at:]
        path.write_bytes(content)

    def _read(self) -> None:
        original, counts, is_older = self._original, self.result.counts, self._harm.kind == KINDS[4]
        self._warnings.count = 0
        said = self._run(self._data, "query", "--format", "jsonl")
        lines = set(said.out.splitlines())
        self._expect(is_older or lines <= original.lines, "`query` gave a wrong value")
        if lines == original.lines:
            counts["queries that were whole"] += 1
        elif said.code:
            counts["queries that were refused, or stopped"] += 1
        elif self._warnings.count:
            counts["queries that said what they skipped"] += 1
        else:
            counts["queries that were short without knowing"] += 1
        rollups = set(self._run(self._data, "retention", "rollups").out.splitlines())
        self._expect(rollups <= original.rollups, "a rollup is wrong")
        with suppress(GrainwireError):
            for name, found in numbers(self._data).items():
                known = original.numbers.get(name)
                is_short = not (found and known) or found[0] < known[0]
                self._expect(is_older or is_short or found == known, f"{name} has wrong statistics")
        for command in (
            ("status",),
            ("audit",),
            ("device", "list"),
            ("quarantine", "list"),
            ("rule", "list"),
            ("query", "--device", "board-1", "--limit", 5),
            ("get", json.loads(min(original.lines))["content_address"]),
            ("export", self._data / "all.mg"),
        ):
            self._run(self._data, *command)
        is_whole = self._run(self._data, "verify").code == 0
        counts["found by `verify`"] += not is_whole
        self._expect(is_older or not is_whole or lines == original.lines, "`verify` missed a loss")
        backup = self._data / "copy.db"
        is_backed_up = self._run(self._data, "backup", backup).code == 0
        self._expect(is_backed_up == backup.exists(), "`backup` left a file that is no backup")
        self._expect(is_backed_up or not is_whole, "`backup` refused a whole store")
        backup.unlink(missing_ok=True)

    def _repair(self) -> None:
        original, counts, (kind, at, _) = self._original, self.result.counts, self._harm
        if not self._is_repaired(self._data):
            return
        lines = set(self._run(self._data, "query", "--format", "jsonl").out.splitlines())
        if kind == KINDS[4]:  # it is an earlier state of the store, with what was removed since
            return
        self._expect(lines <= original.lines, "the repaired store has what was never there")
        gone = [json.loads(line) for line in original.lines - lines]
        pages = range(
            at // PAGE + 1, len(original.bytes) // PAGE + 1 if kind == KINDS[3] else at // PAGE + 2
        )
        in_the_damage = set().union(*(original.held[page] for page in pages))
        beyond = sum(one["content_address"] not in in_the_damage for one in gone)
        counts["grains lost"] += len(gone)
        counts["grains lost beyond the damage"] += beyond
        # A file that is cut short may have lost both copies of a stamp, or a row's start.
        self._expect(not beyond or kind == KINDS[3], f"{beyond} grains were lost beyond the damage")
        table = original.tables.get(at // PAGE + 1)
        for name, rows in () if kind == KINDS[3] else kept_rows(self._data).items():
            is_hit = table == name or (table == "grains" and name in ("links", "memory_vectors"))
            self._expect(is_hit or rows == original.rows[name], f"the rows of {name} have changed")
        readings = sum("gw:seq" in one["grain"].get("context", {}) for one in gone)
        status = json.loads(self._run(self._data, "status", "--json").out)
        is_counted = status["lost"] - original.status["lost"] == readings
        counts["losses that were counted wrongly"] += not is_counted
        self._expect(is_counted or kind == KINDS[3], f"{readings} are lost, not {status['lost']}")

    def _write(self) -> None:
        """Every frame comes again, and then new ones. Then a prune, and a repair after all that."""
        acked: set[bytes] = set()
        with suppress(GrainwireError), DataFolder(self._other) as folder:
            now = Moment(START_MS + 3_600_000, 3_600_000, True)
            reception = Reception(
                Roster(folder.devices, folder.keys), Clock(now, None), lambda: now
            )
            committer = Committer(folder, reception, b"restart!")
            for number, frame in enumerate(self._original.frames):
                reception.receive(frame, lambda _ack: None)
                if number % 50 == 0:
                    committer.commit()
            for _ in range(_TRIES):
                committer.commit()
            waiting = reception.batch().arrivals
            acked = {d.id for d in reception.roster.devices() if d.name.startswith("board")}
            acked -= {arrival.device.id for arrival in waiting}
        table = self._original.tables.get(self._harm.at // PAGE + 1, "no table")
        how = "all boards went on" if len(acked) == 3 else f"{3 - len(acked)} of 3 boards waited"
        where = f", in {table}" if len(acked) < 3 and self._harm.kind in KINDS[:3] else ""
        self.result.counts[f"cases in which {how}{where}"] += 1
        self._run(self._other, "prune", "--before", "2026-01-15T12:00:40Z")
        self._is_repaired(self._other)

    def _is_repaired(self, data: Path) -> bool:
        said = self._run(data, "repair")
        said = said if said.code else self._run(data, "verify")
        self._expect(said.code == 0, f"it is not whole after `repair`: {said.out} {said.error}")
        return said.code == 0

    def _run(self, data: Path, *arguments: object) -> Said:
        said = attempt(data, *arguments)
        self.result.counts["commands"] += 1
        return said

    def _expect(self, holds: object, otherwise: str) -> None:
        if not holds:
            table = self._original.tables.get(self._harm.at // PAGE + 1, "no table")
            self.result.violations.append(f"{self._harm}, in {table}: {otherwise}")


class _Warnings(logging.Handler):
    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1
