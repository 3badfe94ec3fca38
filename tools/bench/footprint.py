"""The heap that a node at work holds on 32 bits, with its code in files and with it frozen."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from mpremote.romfs import VfsRomWriter

import programs
from grainwire.demo.cable import Cable
from grainwire.provision import library
from grainwire.provision.target import Runtime
from processes import enrolled, free_port, on_micropython, running, start_gateway

from . import Figure, report_sized, skipped

_X86 = Runtime("micropython", (1, 25), "", "linux", 0x706)


def _add(rom: VfsRomWriter, files: Mapping[str, bytes]) -> None:
    for name in sorted({path.partition("/")[0] for path in files}):
        if name in files:
            rom.mkfile(name, files[name])
        else:
            rom.opendir(name)
            start = name + "/"
            _add(rom, {p.removeprefix(start): d for p, d in files.items() if p.startswith(start)})
            rom.closedir()


def heaps(scratch: Path) -> dict[str, int]:
    """From compiled files, as `grainwire flash` installs them, and with the code left in flash."""
    built = library.build(_X86)
    modules = {f"grainlet/{name}": code for name, code in built.items()}
    for name, code in modules.items():
        (scratch / "lib" / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / "lib" / name).write_bytes(code)
    rom = VfsRomWriter()
    _add(rom, modules)
    image = scratch / "lib.romfs"
    image.write_bytes(rom.finalise())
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
    if not programs.find("micropython-32"):
        yield skipped("The heap", "docs/development/testing.md says what the 32-bit build needs")
        return
    for name, held in heaps(scratch).items():
        yield Figure(f"heap, {name}", f"{held:,} bytes")


def main() -> int:
    return report_sized(measure, __doc__)
