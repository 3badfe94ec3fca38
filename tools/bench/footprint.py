"""The library's size by module, and the heap that a node at work holds on 32 bits."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import cortex_m
import programs
from grainwire.demo.cable import Cable
from processes import FIRMWARE, enrolled, free_port, on_micropython, running, start_gateway

from . import Figure

LIMIT = 32 * 1024


def heaps(scratch: Path) -> dict[str, int]:
    """From compiled modules, as `grainwire flash` installs them."""
    library = scratch / "lib"
    for source in FIRMWARE.rglob("*.py"):
        target = library / source.relative_to(FIRMWARE).with_suffix(".mpy")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(cortex_m.compiled(source, "x86"))
    path = f"{library}:{programs.ROOT / 'tests/standins/bare_metal'}"
    data, port = scratch / "data", free_port()
    with closing(Cable()) as cable:
        links = {"mqtt": f"mqtt://127.0.0.1:{port}", "serial": f"serial:{cable.ends[1]}"}
        with running(start_gateway(data, "--listen", f"127.0.0.1:{port}", "--serial", cable.ends[0])):
            return {
                name: int(on_micropython("micropython-32", "heap.py", enrolled(data, name, link), name, path=path))
                for name, link in links.items()
            }


def measure(scratch: Path) -> Iterator[Figure]:
    for name, code in sorted(cortex_m.modules(FIRMWARE / "grainlet").items()):
        yield Figure(name, f"{len(code):,} bytes")
    for name, held in heaps(scratch).items():
        yield Figure(f"heap of a {name} node", f"{held:,} bytes", f"{LIMIT:,}", held <= LIMIT)
