"""The demo: two boards feed a gateway, a pump is run, and one reading is traced from its bytes."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path

import grainlet

from ..links.address import Endpoint
from ..oms.errors import GrainwireError
from ..oms.grain import address, decode
from ..provision.enrol import enrol, new_device
from ..serve.http.listening import HttpCompanion
from ..service import ordering
from ..service.gateway import Settings, in_background
from ..store.filter import Filter
from ..store.sqlite.folder import DataFolder
from ..times import now_ms
from .cable import Cable
from .scenery import PLACES, furnish, pursue_goals

Page = Callable[[Path], HttpCompanion]  # for a data folder
_BRIEF_S = 5
_SAMPLE_S = 1  # of readings on the terminal, when the page has the rest
_LONGEST_S = 86400


def find_micropython() -> tuple[str, str] | None:
    """A Unix port that has all that a board has, and its version."""
    path = shutil.which(os.environ.get("GRAINWIRE_MICROPYTHON", "micropython"))
    probe = "import sys, cryptolib, termios; print(*sys.implementation.version[:3], sep='.')"
    try:
        result = subprocess.run(
            [path or "", "-c", probe], capture_output=True, text=True, timeout=9
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = result.stdout.strip()
    recent = re.fullmatch(r"1\.(\d+)\.\d+", version) and int(version.split(".")[1]) >= 23
    return (path, version) if path and recent else None


def show(seconds: float | None, data: Path | None, page: Page | None = None) -> None:
    """With `data`, the store is kept there. With no `seconds`, a terminal waits for Ctrl-C."""
    if data and data.is_dir() and any(data.iterdir()):
        raise GrainwireError(f"{data} is not empty: the demo keeps its store only in a new folder")
    stays = page is not None and sys.stdin.isatty() and sys.stdout.isatty()
    seconds = seconds or (_LONGEST_S if stays else _BRIEF_S)
    with ExitStack() as stack:
        cable = stack.enter_context(closing(Cable()))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="grainwire-demo-")))
        shutil.copy(Path(__file__).with_name("board.py"), scratch)
        shutil.copytree(Path(grainlet.__file__).parent, scratch / "grainlet")
        folder = stack.enter_context(DataFolder(data or scratch / "data"))
        print("Starting a gateway and its simulated boards ...", flush=True)
        listen = Endpoint("127.0.0.1", 0)
        settings = Settings(folder.path, listen=listen, serial=[cable.ends[0]], trust_clock=True)
        servers = [page(folder.path)] if page else []
        broker = stack.enter_context(in_background(settings, servers))[0].split()[-1]
        links = {"boiler": broker, "arm": f"serial:{cable.ends[1]}"}
        interpreter = _interpreter()
        print(f"Board boiler is on MQTT ({broker}); board arm is on serial with DTLS.")
        visited = bool(servers) and seconds > _BRIEF_S
        if visited:
            links["door"] = broker
            print("Board door makes two mistakes, for the page to explain.")
            print("The boiler's past year and the robot's memories are made up.")
            furnish(folder)
        for server in servers:
            print(f"See it at {server.describe()}")
        print(flush=True)
        past = folder.readings.count(Filter())
        boards = {
            name: stack.enter_context(_board(folder, scratch, interpreter, name, link, seconds))
            for name, link in links.items()
        }
        with suppress(KeyboardInterrupt):
            _pump(folder.path, visited)
            if visited:
                print("A robot pursues its goals, judged on these boards ...\n", flush=True)
                pursue_goals(folder.path)
                folder.segments.compact()  # so that their evidence has a seal to show
            _watch(folder, list(boards.values()), _SAMPLE_S if visited else math.inf)
            _trace(folder)
            if visited:
                print(
                    f"\nThe boards go on, and Ctrl-C ends them. Open {servers[0].url}", flush=True
                )
                for board in boards.values():
                    board.wait()
        recorded = sum(_outcome(name, board) for name, board in boards.items())
        stored = folder.readings.count(Filter()) - past
        problems = list(folder.faults(lambda _count: None))
        if problems or stored != recorded:
            raise GrainwireError(f"{recorded} readings were recorded, {stored} stored {problems}")
        print(f"\n{recorded} readings recorded, {stored} stored, each once. The store verifies.")


def _interpreter() -> str:
    if found := find_micropython():
        print(f"The boards run under MicroPython {found[1]} (its Unix port).")
        return found[0]
    print("No MicroPython was found, so the boards run the same firmware under CPython.")
    return sys.executable


@contextmanager
def _board(
    folder: DataFolder, scratch: Path, interpreter: str, name: str, link: str, seconds: float
) -> Iterator["subprocess.Popen[str]"]:
    config = scratch / f"{name}.json"
    enrol(folder, new_device(name, link, *PLACES[name], "map"), config, {})
    command = [interpreter, str(scratch / "board.py"), str(config), name, str(seconds)]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,  # Ctrl-C ends the demo, which lets a board deliver first
    ) as board:
        try:
            yield board
        finally:
            board.kill()


def _pump(data: Path, invites: bool) -> None:
    ending = ordering.call(data, "boiler", "pump", {"seconds": 2}, _BRIEF_S, "the demo")
    print(f"The boiler is told to run its pump, which cools it for 2 s: {ending.outcome}.")
    if invites:
        command = [
            "grainwire",
            "device",
            "call",
            "boiler",
            "pump",
            "seconds=30",
            "--data",
            str(data),
        ]
        print(f"Run it yourself, with: {shlex.join(command)}")
    print(flush=True)


def _watch(folder: DataFolder, boards: list["subprocess.Popen[str]"], seconds: float) -> None:
    """Print readings until the boards end, or for so long after the boiler's first."""
    shown: set[bytes] = set()
    newest = now_ms()
    deadline = math.inf
    running = True
    while running and time.monotonic() < deadline:
        time.sleep(0.25)
        running = any(board.poll() is None for board in boards)
        for grain in folder.readings.query(Filter(since_ms=newest - 30_000)):
            if grain not in shown:
                shown.add(grain)
                newest = max(newest, _print_reading(grain))
                if decode(grain)["context"]["gw:device"] == "boiler":
                    deadline = min(deadline, time.monotonic() + seconds)


def _print_reading(grain: bytes) -> int:
    fields = decode(grain)
    context = fields["context"]
    channels = " ".join(f"{name}={context.get(name)}" for name in ("ax", "ay", "az"))
    value = f"{fields.get('object', channels)} {context.get('unit', '')}"
    moment = datetime.fromtimestamp(fields["created_at"] / 1000, timezone.utc)
    print(
        f"{moment.time().isoformat('milliseconds')}  {context['gw:device']:6}"
        f"  #{context['gw:seq']:3} {fields['observer_id']:8}  {value:34}  {context['gw:clock']}",
        flush=True,
    )
    return int(fields["created_at"])


def _outcome(name: str, board: "subprocess.Popen[str]") -> int:
    said = board.communicate()[0].strip()
    if board.returncode:
        raise GrainwireError(f"the demo's board {name} could not deliver: {said}")
    return int(said.split()[0])


def _trace(folder: DataFolder) -> None:
    latest = list(folder.readings.query(Filter(device="boiler", since_ms=now_ms() - 60_000)))
    if not latest:
        return
    upgraded = latest[-1]
    source = decode(upgraded)["derived_from"][0]
    original = folder.readings.grain(bytes.fromhex(source)) or b""
    print(f"\nOne reading, traced. The board's grain is {len(original)} bytes:")
    for start in range(0, len(original), 32):
        print("  " + original[start : start + 32].hex(" "))
    print(f"Its address is {address(original)}, and it says:")
    print("  " + json.dumps(decode(original), ensure_ascii=False))
    print(f"The gateway verified it, and upgraded it to {address(upgraded)}:")
    print(json.dumps(decode(upgraded), indent=2, ensure_ascii=False))
