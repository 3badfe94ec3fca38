"""Real processes for minutes on end, with mosquitto and the gateway killed at random."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil

import programs
from grainwire.oms.grain import decode_trusted
from grainwire.store.filter import Filter
from grainwire.store.sqlite.folder import DataFolder
from processes import enrolled, free_port, start_boards, start_gateway, start_mosquitto

_ALLOWED_GROWTH = 1.15


def _soak(scratch: Path, options: argparse.Namespace) -> tuple[Counter[str], list[float]]:
    """Kills in the first half. In the second, one gateway lives on, and its memory is watched."""
    chance = random.Random(options.seed)
    data, port = scratch / "data", free_port()
    url = f"mqtt://127.0.0.1:{port}"
    configs = [enrolled(data, f"board-{number}", url) for number in range(options.boards)]
    starters: dict[str, Callable[[], subprocess.Popen[bytes]]] = {
        "broker": lambda: start_mosquitto(scratch, port),
        "gateway": lambda: start_gateway(data, "--broker", url),
    }
    servers = {name: start() for name, start in starters.items()}
    boards = start_boards(configs, options.each, options.rate)
    seconds = options.each / options.rate
    started = time.monotonic()
    kills: Counter[str] = Counter()
    resident = []
    try:
        while any(board.poll() is None for board in boards):
            elapsed = time.monotonic() - started
            if elapsed > 3 * seconds + 120:
                sys.exit("the boards never finished")
            if elapsed < seconds / 2:
                time.sleep(chance.uniform(1, 12))
                name = chance.choice(list(servers))
                servers[name].kill()
                servers[name].communicate()
                time.sleep(chance.uniform(0, 3))
                servers[name] = starters[name]()
                kills[name] += 1
            else:
                time.sleep(1)
                resident.append(psutil.Process(servers["gateway"].pid).memory_info().rss / 2**20)
    finally:
        for process in (*boards, *servers.values()):
            process.terminate()
            process.communicate()
    return kills, resident


def main() -> int:
    parser = argparse.ArgumentParser(prog="dev.py soak", description=__doc__)
    parser.add_argument("--boards", type=int, default=200)
    parser.add_argument("--each", type=int, default=5000, help="readings a board")
    parser.add_argument("--rate", type=int, default=20, help="readings a second a board")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=programs.TOOLS) as scratch:
        kills, resident = _soak(Path(scratch), options)
        lost = doubled = stored = 0
        with DataFolder(Path(scratch) / "data") as folder:
            for device in folder.devices.all():
                grains = folder.readings.query(Filter(device=device.name))
                values = [int(decode_trusted(grain)["object"]) for grain in grains]
                stored += len(values)
                lost += len(set(range(options.each)) - set(values))
                doubled += len(values) - len(set(values))
            damage = list(folder.faults(lambda _count: None))
    third = max(1, len(resident) // 3)
    peaks = [max(resident[at * third : (at + 1) * third], default=0) for at in range(3)]
    print(f"{options.boards} boards, {stored:,} readings stored, {lost} lost, {doubled} doubled")
    print(f"killed: the gateway {kills['gateway']} times, the broker {kills['broker']} times")
    print("the gateway's peak memory in each third of the calm:", *(f"{p:.0f} MB" for p in peaks))
    print(*damage or ["the store verifies"], sep="\n")
    return int(bool(lost or doubled or damage or peaks[2] > _ALLOWED_GROWTH * peaks[1]))


if __name__ == "__main__":
    sys.exit(main())
