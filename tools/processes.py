"""What the benchmarks and the soak share: a gateway, a broker and boards as real processes."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import programs
from grainwire.provision.enrol import enrol, new_device, trust_settings
from grainwire.store.sqlite.folder import DataFolder

ON_BOARD = programs.ROOT / "tools" / "on_board"
FIRMWARE = programs.ROOT / "firmware"
_A_PROCESS = 25  # boards


def free_port() -> int:
    """From below the range that the kernel hands out, so that it is still free when used."""
    while True:
        port = 10000 + int.from_bytes(os.urandom(2), "big") % 22000
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start_mosquitto(folder: Path, port: int) -> "subprocess.Popen[bytes]":
    config = folder / "mosquitto.conf"
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    command = [str(programs.require("mosquitto")), "-c", str(config)]
    broker = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    while not listens(port):
        if broker.poll() is not None:
            sys.exit("mosquitto did not start")
        time.sleep(0.05)
    return broker


def start_gateway(data: Path, *options: str) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "grainwire", "run", "--trust-clock", "--data", str(data)]
    command += ["--http", "127.0.0.1:0"]  # on a free port, unless the options name one
    gateway = subprocess.Popen(
        [*command, *options], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    if not (gateway.stdout and b"ready" in gateway.stdout.readline()):
        sys.exit("the gateway did not start")
    return gateway


def start_boards(
    configs: list[Path], count: int, rate: int, *, then_idle: bool = False
) -> list["subprocess.Popen[bytes]"]:
    """Each records `count` readings at `rate` a second, and stops once they are acked."""
    command = [programs.require("micropython"), "-X", "heapsize=8M", ON_BOARD / "soak.py"]
    return [
        subprocess.Popen(
            list(map(str, [*command, count, rate, +then_idle, *configs[at : at + _A_PROCESS]])),
            env=os.environ | {"MICROPYPATH": str(FIRMWARE)},
        )
        for at in range(0, len(configs), _A_PROCESS)
    ]


@contextmanager
def running(process: "subprocess.Popen[bytes]") -> Iterator["subprocess.Popen[bytes]"]:
    with process:
        try:
            yield process
        finally:
            process.terminate()


def enrolled(data: Path, name: str, link: str) -> Path:
    config = data.with_name(name) / "grainlet.json"
    with DataFolder(data) as folder:
        enrol(folder, new_device(name, link), config, trust_settings(folder, link, None, None))
    return config


def on_micropython(
    runtime: str, program: str, *arguments: object, path: str = str(FIRMWARE)
) -> str:
    """What a program from `on_board` prints."""
    command = list(map(str, (programs.require(runtime), ON_BOARD / program, *arguments)))
    return subprocess.check_output(
        command, env=os.environ | {"MICROPYPATH": path}, text=True, timeout=90
    )
