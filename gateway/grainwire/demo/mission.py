"""The mission demo: a pick-and-place through a kill, a breach and a refused change of rule."""

import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import grainlet

from ..downlink.limits import HELD, list_limits
from ..exchange import content, exporting, importing
from ..links.address import Endpoint
from ..mission.goal_graph import list_goals
from ..mission.robot import Robot
from ..mission.rules import list_rules
from ..mission.traces import as_text, trace, walk
from ..oms.did import SigningKey
from ..oms.errors import GrainwireError
from ..provision.enrol import enrol, new_device
from ..service.gateway import Link, Settings, in_background
from ..store.filter import Filter
from ..store.sqlite.folder import DataFolder
from .cable import Cable
from .mission_arm import Arm
from .show import find_micropython

Process = subprocess.Popen[str]

_PATIENCE_S = 90


def show(data: Path | None, page: Callable[[Path], Link] | None) -> None:
    """With `data`, the store is kept there, and the export in it."""
    if data and data.is_dir() and any(data.iterdir()):
        raise GrainwireError(f"{data} is not empty: the demo keeps its store only in a new folder")
    with closing(Cable()) as cable, tempfile.TemporaryDirectory(prefix="grainwire-demo-") as name:
        print("Starting a gateway and its simulated boards ...", flush=True)
        scratch = Path(name)
        with DataFolder(data or scratch / "data") as folder:
            with _boards(folder, scratch, cable, [page(folder.path)] if page else []) as arm:
                _lay_down_the_rule(folder)
                _pick_and_place(folder, arm, scratch / "world.json")
            failed = list_goals(folder, "failed")
            if len(failed) != 1 or list_goals(folder, "open"):
                raise GrainwireError("the mission did not go as planned: see `grainwire goal list`")
            _explain(folder, failed[0]["address"])
            _hand_over(folder, (data or scratch) / "mission.mg", scratch / "empty")
    where = shlex.quote(str(data)) if data else "DIR"
    first = "" if data else "run this again with `--data DIR`, and then "
    print(f"To see the goals and their traces, {first}run `grainwire serve --data {where}`.")


@contextmanager
def _boards(folder: DataFolder, scratch: Path, cable: Cable, servers: list[Link]) -> Iterator[Arm]:
    shutil.copy(Path(__file__).with_name("mission_board.py"), scratch)
    shutil.copytree(Path(grainlet.__file__).parent, scratch / "grainlet")
    arm, found = Arm(scratch / "world.json"), find_micropython()
    runtime = f"MicroPython {found[1]}" if found else "CPython, since no MicroPython was found"
    print(f"A force sensor on serial with DTLS and an IMU on MQTT run under {runtime}.")
    with ExitStack() as stack:
        listen = Endpoint("127.0.0.1", 0)
        settings = Settings(folder.path, listen=listen, serial=[cable.ends[0]], trust_clock=True)
        broker = stack.enter_context(in_background(settings, servers))[0].split()[-1]
        for server in servers:
            print(f"While it runs, see it at {server.describe()}", flush=True)
        boards = []
        for name, link in (("wrist", f"serial:{cable.ends[1]}"), ("base", broker)):
            enrol(folder, new_device(name, link), scratch / f"{name}.json", {})
            program = (scratch / "mission_board.py", scratch / f"{name}.json", name)
            command = (found[0] if found else sys.executable, *program, scratch / "world.json")
            boards.append(stack.enter_context(_started(*command)))
        _wait("the boards' first readings", lambda: len(folder.series.sensors()) == 2, *boards)
        yield arm
        arm.change(over=True)
        for board in boards:
            said = board.communicate(timeout=_PATIENCE_S)[0]
            if board.returncode:
                raise GrainwireError(f"one of the demo's boards could not deliver: {said.strip()}")


def _lay_down_the_rule(folder: DataFolder) -> None:
    with Robot(folder.path, "arm-7") as robot:
        rule = robot.rule(
            "never apply force > 50N near humans",
            limit="force <= 50",
            reason="Human safety constraint",
            key=SigningKey.generate(),
        )
    print(f"A safety engineer signs a {rule.mode} rule: {rule.text}.")
    _wait("the limit", lambda: all(one["state"] == HELD for one in list_limits(folder)))
    print("Its limit goes down to the wrist's board, which keeps it in flash.")


def _pick_and_place(folder: DataFolder, arm: Arm, world: Path) -> None:
    def is_gripping() -> bool:
        readings = folder.series.latest_of(folder.series.sensors("wrist"))
        return any(reading.values["grip"] > 0 for reading in readings)

    command = (sys.executable, "-u", "-m", f"{__package__}.mission_robot", folder.path, world)
    arm.change(stiff=True)  # so that the grasp cannot end before the kill
    print("\nThe robot's program starts.", flush=True)
    with _started(*command) as robot, _echoed(robot):
        _wait("the grasp", is_gripping, robot)
        robot.kill()
    print("It is killed with SIGKILL in mid-grasp, and starts again from the top.", flush=True)
    arm.change(stiff=False)
    with _started(*command) as robot, _echoed(robot):
        _wait("the mission's end", lambda: robot.poll() is not None)
    if robot.returncode:
        raise GrainwireError("the robot's program failed")


def _explain(folder: DataFolder, address: str) -> None:
    tree = trace(folder, address)
    tree["children"] = [node for node in tree["children"] if node["role"] in ("run", "rollback")]
    for node in [node for _, node in walk(tree) if "bytes" in node][1:]:
        del node["bytes"]
    print(f"\nWhy did it fail? From `grainwire trace {address[:12]}`:")
    print(*as_text(tree), sep="\n")


def _hand_over(folder: DataFolder, file: Path, empty: Path) -> None:
    exporting.export(folder, file, Filter(), None, True, lambda _count: None)
    content.send(folder, file)
    problems: list[str] = []
    with DataFolder(empty) as other, file.open("rb") as opened:
        checked = importing.check(opened, {}, lambda _count: None)
        carried = content.receive(other, file)
        importing.Importer(other, lambda _count: None, problems.append).run(opened)
        problems += other.faults(lambda _count: None)
        top = list_goals(folder)[0]["address"]
        for view in (list_goals, list_rules, lambda store: trace(store, top)):
            problems += ["the mission differs there"] * (view(other) != view(folder))
    if problems or carried.absent or checked.signer != folder.keys.gateway_did:
        raise GrainwireError(f"the export does not verify in an empty store: {problems}")
    print(
        f"\n{file.name} holds {checked.grains} grains, with {carried.files} content files."
        "\nIt verifies in an empty store, which shows the same goals, rules and trace."
    )


@contextmanager
def _started(*command: object) -> Iterator[Process]:
    with subprocess.Popen(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def _echoed(process: Process) -> Iterator[None]:
    def echo() -> None:
        for line in process.stdout or ():
            print(f"  {line}", end="", flush=True)

    (thread := threading.Thread(target=echo, daemon=True)).start()
    try:
        yield
    finally:
        process.kill()
        thread.join()


def _wait(what: str, has_happened: Callable[[], bool], *needed: Process) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while not has_happened():
        if time.monotonic() > deadline or any(process.poll() is not None for process in needed):
            raise GrainwireError(f"the demo waited in vain for {what}")
        time.sleep(0.05)
