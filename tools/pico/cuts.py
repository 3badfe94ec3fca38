"""Cuts a Pico's power in flash operations of its spool, an upgrade by cable, and an update.

Each job runs once, with every erase and write noted. A cut is then the flash as it was with an
operation half done, on which a Pico is started.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from grainwire.oms.grain import decode
from grainwire.provision import library
from grainwire.store.filter import Filter
from grainwire.store.sqlite.folder import DataFolder
from processes import ON_BOARD, enrolled, running, start_gateway

from .board import Pico, library_files

_PATIENCE_S = 60
_PROGRAM = """import time, grainlet
node = grainlet.Node()
version = node.sensor("version", "count")
while True:
    version.record({})
    node.flush(500)
    time.sleep(0.2)
"""


class Operation(NamedTuple):
    at: int
    data: bytes
    mark: int


class Job:
    """What a Pico's flash held before, and what was done to it."""

    def __init__(self, folder: Path, before: bytes, journal: Path) -> None:
        self.folder = folder
        self._before = before
        entries = map(json.loads, journal.read_text().splitlines())
        self.operations = [
            Operation(e["at"], bytes.fromhex(e["bytes"]), e["mark"]) for e in entries
        ]

    def cut_in(self, number: int) -> bytes:
        flash = bytearray(self._before)
        *done, last = self.operations[: number + 1]
        for at, data, _ in [*done, last._replace(data=last.data[: len(last.data) // 2])]:
            flash[at : at + len(data)] = data
        return bytes(flash)

    def sample(self, count: int | None) -> list[int]:
        numbers = range(len(self.operations))
        return sorted(random.Random(1).sample(numbers, count)) if count else list(numbers)


def spooling(folder: Path) -> Job:
    """An outage long enough for the spool to overflow. See `on_board/spooling.py`."""
    config = json.loads(enrolled(folder / "data", "b", "usb").read_text()) | {"spool_kb": 16}
    files = library_files() | {"grainlet.json": json.dumps(config).encode()}
    with closing(Pico(folder / "first", paced=False)) as pico:
        pico.write(files | {"spooling.py": (ON_BOARD / "spooling.py").read_bytes()})
        before = pico.image()
    with closing(Pico(folder / "first", before, paced=False, journal=folder / "journal")) as pico:
        said = pico.run("import spooling; spooling.record_offline()")
    assert said.strip() == "spooled", said
    return Job(folder, before, folder / "journal")


def check_spool(job: Job, number: int) -> None:
    """All that was spooled before the cut arrives or is counted, once. The spool still works."""
    with tempfile.TemporaryDirectory(dir=job.folder) as scratch:
        data = _copy_of(job.folder / "data", Path(scratch))
        with closing(Pico(Path(scratch), job.cut_in(number), paced=False)) as pico:
            said = pico.run("import spooling; spooling.go_on()")
            assert said.strip() == "spooled", said
            pico.write({"main.py": b"import spooling; spooling.deliver()"})
            image = pico.image()
        with closing(Pico(Path(scratch), image)) as pico, DataFolder(data) as folder:
            with running(start_gateway(data, "--serial", pico.usb, "--http", "off")):
                values = _wait_for(folder, -2)
            lost = sum(totals.lost for totals in folder.boots.totals().values())
    recorded = sorted(value for value in values if value >= 0)
    assert values.count(-1) == 1, "the reading that was spooled after the cut"
    assert recorded == list(range(lost, lost + len(recorded))), "a hole that is not counted"
    assert lost + len(recorded) >= job.operations[number].mark, "a spooled reading is missing"


def upgrading(folder: Path) -> Job:
    """`grainwire flash`, with a new program, a driver and a new link, of a board that runs."""
    _write_programs(folder)
    with closing(Pico(folder / "first")) as pico:
        _flash(pico, folder / "data", folder / "main1.py", "--link", "uart:0", "--wait", "0")
        pico.cut_power()
        before = pico.image()
    with closing(Pico(folder / "first", before, journal=folder / "journal")) as pico:
        time.sleep(1)
        _flash(pico, folder / "data", *_upgrade_options(folder), "--wait", "0")
    return Job(folder, before, folder / "journal")


def check_upgrade(job: Job, number: int, again: bool = True) -> None:
    """The board starts and delivers, with either program; and it can be upgraded `again`."""
    with tempfile.TemporaryDirectory(dir=job.folder) as scratch:
        data = _copy_of(job.folder / "data", Path(scratch))
        with closing(Pico(Path(scratch), job.cut_in(number))) as pico, DataFolder(data) as folder:
            ports = ("--serial", pico.usb, "--serial", pico.uart, "--http", "off")
            with running(start_gateway(data, *ports)):
                _wait_for(folder, 1, 2)
                if again:
                    _flash(pico, data, *_upgrade_options(job.folder))
                    _wait_for(folder, 2)


def updating(folder: Path) -> Job:
    """`grainwire device update`, with grainlet, a program and a driver, until it has tidied up."""
    _write_programs(folder)
    with closing(Pico(folder / "first")) as pico:
        _flash(pico, folder / "data", folder / "main1.py", "--wait", "0")
        pico.write({f"lib/grainlet/{library.BUILD}": b"another"})
        before = pico.image()
    data = _copy_of(folder / "data", folder / "first")
    with closing(Pico(folder / "first", before, journal=folder / "journal")) as pico:
        with running(start_gateway(data, "--serial", pico.usb, "--http", "off")):
            _update(data, folder, "main2.py")
            time.sleep(5)
        assert "grainlet.update" not in pico.run("import os; print(os.listdir())")
    return Job(folder, before, folder / "journal")


def check_update(job: Job, number: int) -> None:
    """The board starts and delivers, with either program, and takes a third one."""
    with tempfile.TemporaryDirectory(dir=job.folder) as scratch:
        data = _copy_of(job.folder / "data", Path(scratch))
        with (
            closing(Pico(Path(scratch), job.cut_in(number))) as pico,
            DataFolder(data) as folder,
            running(start_gateway(data, "--serial", pico.usb, "--http", "off")),
        ):
            _wait_for(folder, 1, 2)
            _update(data, job.folder, "main3.py")
            _wait_for(folder, 3)


def _write_programs(folder: Path) -> None:
    for version in (1, 2, 3):
        (folder / f"main{version}.py").write_text(_PROGRAM.format(version))
    (folder / "driver.py").write_text("ADDRESS = 0x76\n")


def _upgrade_options(folder: Path) -> tuple[object, ...]:
    return folder / "main2.py", "--link", "usb", "--module", folder / "driver.py"


def _flash(pico: Pico, data: Path, *program_and_options: object) -> None:
    _grainwire("flash", "b", "--port", pico.usb, "--data", data, "--program", *program_and_options)


def _update(data: Path, folder: Path, program: str) -> None:
    files = ("--program", folder / program, "--module", folder / "driver.py")
    _grainwire("device", "update", "b", *files, "--trial", 12, "--data", data)


def _grainwire(*arguments: object) -> None:
    words = [sys.executable, "-m", "grainwire", *map(str, arguments)]
    result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert not result.returncode, result.stderr


def _copy_of(data: Path, scratch: Path) -> Path:
    return Path(shutil.copytree(data, scratch / "data"))


def _wait_for(folder: DataFolder, *any_of: int) -> list[int]:
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        values = [int(decode(grain)["object"]) for grain in folder.readings.query(Filter())]
        if set(values) & set(any_of):
            return values
        assert time.monotonic() < deadline, "the board does not deliver"
        time.sleep(0.1)


_JOBS = {
    "spool": (spooling, check_spool),
    "upgrade": (upgrading, check_upgrade),
    "update": (updating, check_update),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, help="so many cuts of each job (default: every one)")
    parser.add_argument("--job", choices=_JOBS, help="only this one")
    options = parser.parse_args()
    count = options.sample
    failures = 0
    for record, check in [_JOBS[options.job]] if options.job else _JOBS.values():
        # Not threads: one's fork would hold the lock on another's port for a moment.
        with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor() as pool:
            job = record(Path(scratch))
            cuts = {number: pool.submit(check, job, number) for number in job.sample(count)}
            failed = 0
            for number, cut in cuts.items():
                if error := cut.exception():
                    failed += 1
                    print(f"{record.__name__}, operation {number}: {error!r}", flush=True)
            operations = len(job.operations)
            print(
                f"{record.__name__}: {len(cuts)} cuts of {operations}, {failed} failed", flush=True
            )
            failures += failed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
