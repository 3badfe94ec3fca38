"""Writes what a release stores, with that release's own code, for `tests/released`.

The keys are made for the purpose, and protect nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_BOARD = """
import sys, grainlet
node = grainlet.Node("board/grainlet.json")
counter = node.sensor("n", "counter", decimals=0)
imu = node.sensor("imu", "imu", channels=("x", "y"), decimals=2, frame_id="base_link")
first, end = map(int, sys.argv[1:3])
for value in range(first, end):
    assert counter.record(value)
imu.record((0.5, -first))
assert node.flush(int(sys.argv[3])) or node.pending
node.close()
"""
_CSV = "time,temperature (°C)\n2026-01-15T10:00:00Z,4.5\n2026-01-15T10:01:00Z,4.75\n"
_SETTINGS = 'version = 1\nbaud = 9600\n\n[[rule]]\nsilent = "10m"\ntopic = "alerts"\n'


def unpack_release(commit: str, folder: Path) -> dict[str, str]:
    """Returns the environment in which Python runs that commit's code."""
    command = ["git", "archive", commit, "gateway", "firmware"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "xf", "-"], cwd=folder, input=archive, check=True)
    paths = (folder / "gateway", folder / "firmware")
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def _grainwire(*words: object) -> str:
    command = [sys.executable, "-m", "grainwire", *map(str, words), "--data", "data"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def _record(first: int, end: int, wait_ms: int) -> None:
    subprocess.run([sys.executable, "-c", _BOARD, *map(str, (first, end, wait_ms))], check=True)


@contextmanager
def _gateway(port: int, *, killed: bool) -> Iterator[None]:
    options = ["--trust-clock", "--listen", f"127.0.0.1:{port}", "--http", "off", "--data", "data"]
    command = [sys.executable, "-m", "grainwire", "run", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as gateway:
        assert gateway.stdout and b"ready" in gateway.stdout.readline()
        try:
            yield
        finally:
            gateway.kill() if killed else gateway.terminate()
            gateway.wait()


def _live_in() -> dict[str, str]:
    """Returns the addresses that the tests ask about."""
    from grainwire import Robot, SpatioTemporalMemory, Store, encode

    def fact(text: str, **more: object) -> bytes:
        claim = {"subject": "door", "relation": "is", "object": text, "confidence": 1.0}
        return encode({"type": "fact", "created_at": 1768471200000, **claim, **more})

    with SpatioTemporalMemory("data") as memory:
        episode = memory.start_episode("patrol")
        memory.add("a red cup on the table", 1, 2, embedding=[1.0, 0.0, 0.0])
        memory.add("an oil spill by the dock", 8, 3, embedding=[0.0, 1.0, 0.0])
        memory.end_episode(consolidate=False)
    with Robot("data", "arm", steps={"grip": lambda step: "held"}) as robot:
        robot.rule("Gently", limit="force <= 50")
        scan = robot.content.put(b"a point cloud", "point_cloud")
        robot.observe("lidar", content=scan)
        goal = robot.goal("Pick the cup", workflow=robot.workflow("pick", ["grip"]))
        assert goal.run()
    with Store("data") as store:
        known = {"episode": episode, "goal": goal.address, "content": scan["uri"]}
        known["superseded"] = store.put(fact("open"))
        known["successor"] = store.supersede(known["superseded"], fact("shut"))
        known["in a run"] = store.put(fact("locked", session_id="night", run_id="run-7"))
        known["private"] = store.put(fact("opened by bob", user_id="bob", session_id="night"))
        known["erased"] = store.put(fact("opened by alice", user_id="alice"))
        assert store.erase("alice") == 1
        # A reading with a state is a whole grain, with its place in its context.
        known["contested"] = store.query(observer_id="n", limit=1)["results"][0]["content_address"]
        store.set_status(known["contested"], "contested")
    return known


def write(options: argparse.Namespace) -> None:
    """In the current folder, with the release's code."""
    from grainwire import Store, address
    from surface import surface

    def stored() -> list[str]:
        with Store("data") as store:
            return [address(blob) for blob in store.blobs(superseded=True)]

    link = ("--link", f"mqtt://127.0.0.1:{options.port}", "--config", "board/grainlet.json")
    _grainwire("device", "add", "boiler", *link, "--place", "cellar", "--tag", "heating")
    with _gateway(options.port, killed=False):
        _record(0, 300, 20000)
    Path("shed.csv").write_text(_CSV, "utf-8")
    _grainwire("import", "shed.csv", "--device", "shed")
    Path("shed.csv").unlink()
    known = _live_in()
    _grainwire("retention", "set", "--type", "imu", "--max-age", "200y")
    with _gateway(options.port, killed=True):  # so that these stay in the journal
        _record(300, 320, 20000)
    _record(320, 370, 0)  # and these in the spool
    _grainwire("backup", "backup.db")
    _grainwire("export", "export.mg")
    _grainwire("sync", options.hub, "--name", "north")
    dump = [options.pg_dump, "--no-owner", "--no-privileges", "--file", "hub.sql", options.hub]
    subprocess.run(dump, check=True)
    Path("data/grainwire.toml").write_text(_SETTINGS)
    Path("data/gateway.json").unlink()
    found = {"known": known, "stored": stored(), "audit": _grainwire("audit").splitlines()}
    Path("expected.json").write_text(json.dumps(found))
    Path("../surface.txt").write_text("".join(line + "\n" for line in surface()))


def _pack(target: Path, folder: Path) -> None:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return None if "__pycache__" in member.name else member

    with tarfile.open(target, "w:xz") as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name, filter=anonymous)


def main() -> None:
    parser = argparse.ArgumentParser("python3 tools/dev.py freeze", description=__doc__)
    parser.add_argument("commit")
    for inner in ("--hub", "--pg-dump", "--port"):
        parser.add_argument(inner, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.hub:
        write(options)
        return
    import programs
    from postgres import Postgres
    from processes import free_port

    out = ROOT / "tests" / "released" / options.commit
    out.mkdir()
    program = programs.require("postgres")
    with tempfile.TemporaryDirectory() as scratch, Postgres(program) as server:
        code, stored = Path(scratch, "code"), Path(scratch, "stored")
        environment = unpack_release(options.commit, code)
        stored.mkdir()
        more = ["--hub", server.new_database(), "--pg-dump", program.with_name("pg_dump")]
        command = [sys.executable, __file__, options.commit, *more, "--port", free_port()]
        subprocess.run(list(map(str, command)), cwd=stored, env=environment, check=True)
        _pack(out / "stored.tar.xz", stored)
        _pack(out / "firmware.tar.xz", code / "firmware")
        (out / "surface.txt").write_text(Path(scratch, "surface.txt").read_text())


if __name__ == "__main__":
    main()
