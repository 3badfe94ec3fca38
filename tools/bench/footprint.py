"""The library's size by module, and the heap that a node at work holds on 32 bits."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import cortex_m
import programs
from grainwire.demo.cable import Cable
from processes import FIRMWARE, enrolled, free_port, on_micropython, running, start_gateway

from . import Figure, report_sized, skipped

LIMIT = 32 * 1024


def heaps(scratch: Path) -> dict[str, int]:
    """From compiled files, as `grainwire flash` installs them, and with the code left in flash."""
    modules = cortex_m.modules(FIRMWARE, "x86")
    for name, code in modules.items():
        (scratch / "lib" / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / "lib" / name).write_bytes(code)
    image = scratch / "lib.romfs"
    image.write_bytes(cortex_m.rom_image(modules))
    path = f"{scratch / 'lib'}:{programs.ROOT / 'tests/standins/no_mbedtls'}"
    data, port = scratch / "data", free_port()
    found = {}
    with closing(Cable()) as cable:
        links = {"mqtt": f"mqtt://127.0.0.1:{port}", "serial": f"serial:{cable.ends[1]}"}
        options = ("--listen", f"127.0.0.1:{port}", "--serial", cable.ends[0])
        with running(start_gateway(data, *options)):
            for name, link in links.items():
                arguments = ("micropython-32", "heap.py", enrolled(data, name, link), name)
                found[f"{name}, code in files"] = int(on_micropython(*arguments, path=path))
                found[f"{name}, code in ROM"] = int(on_micropython(*arguments, image, path=path))
    return found


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    """It has only one size."""
    modules = sorted(cortex_m.modules(FIRMWARE / "grainlet").items())
    sizes = (f"`{name.removesuffix('.mpy')}` {len(code):,}" for name, code in modules)
    yield Figure("Bytes, compiled for the RP2040", ", ".join(sizes))
    if not programs.find("micropython-32"):
        yield skipped("The heap", "docs/development.md says what the 32-bit build needs")
        return
    for name, held in heaps(scratch).items():
        yield Figure(f"heap, {name}", f"{held:,} bytes", f"{LIMIT:,}", held <= LIMIT)


def main() -> int:
    return report_sized(measure, __doc__)
