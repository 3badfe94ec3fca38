"""The part of grainlet that one board needs, compiled for it."""

import subprocess
import tempfile
from hashlib import sha256
from pathlib import Path

import grainlet

from ..oms.errors import GrainwireError
from .linking import PACKAGE, link
from .target import Runtime

SOURCE = Path(grainlet.__file__).parent
BUILD = "build"  # a file in the package, by which an update knows whether the board has this one
_STARTERS = ("grainlet_start.py", "grainlet_trial.py")
_OLDEST = {"micropython": (1, 23), "circuitpython": (9, 0)}
_MPY_VERSION, _MPY_NATIVE_VERSION = 6, 3
# As `sys.implementation._mpy` numbers them.
_ARCHITECTURES = (
    *(None, "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"),
    *("xtensa", "xtensawin", "rv32imc"),
)
_BUNDLES = {
    PACKAGE: ("_runtime", "_micropython.system", "_pack", "_sha256", PACKAGE),
    "_node": (
        *("_entries", "_entries_viper", "_ring", "_sensor", "_run", "_frames", "_outbox"),
        *("_session", "_node"),
    ),
    "_boot": ("_config", "_micropython.power", "_boot"),
    "_spool": ("_records", "_spool"),
    "_orders": ("_log", "_declared", "_orders"),
    "_mqtt": ("_micropython.net", "_mqtt"),
    "_serial": (
        *("_bytes", "_bytes_viper", "_packets", "_micropython.serial", "_micropython.mbedtls"),
        *("_micropython.aes", "_ccm", "_handshake", "_dtls", "_serial"),
    ),
}


def check_supported(runtime: Runtime) -> None:
    oldest = _OLDEST.get(runtime.name)
    if oldest is None or runtime.version < oldest:
        raise GrainwireError(
            f"the board runs {runtime}, and grainlet needs MicroPython 1.23 or CircuitPython 9:"
            " name a newer image with --image"
        )


def architecture(runtime: Runtime) -> str | None:
    """What to compile viper code for. None where the board could not load it."""
    number = runtime.mpy >> 10 & 15
    loadable = not runtime.circuitpython and runtime.mpy >> 8 & 3 == _MPY_NATIVE_VERSION
    return _ARCHITECTURES[number] if loadable and number < len(_ARCHITECTURES) else None


def needed(runtime: Runtime) -> list[Path]:
    """Every link is there, so that it can be changed. A module costs no RAM until it is used."""
    viper = architecture(runtime) is not None
    wanted = {
        **dict.fromkeys(("_dtls", "_handshake", "_ccm", "aes"), not runtime.has_dtls),
        **dict.fromkeys(("_encode_viper", "_entries_viper", "_sha256_viper"), viper),
        **dict.fromkeys(("_encode", "_entries"), not viper),
        "_bytes": not viper,
        "_bytes_viper": viper,
        "tty": runtime.platform in ("linux", "darwin"),
        "mbedtls": runtime.has_dtls,
        "_sha256_rp2350": viper and "RP2350" in runtime.machine,
    }
    sources = [*SOURCE.glob("*.py"), *(SOURCE / f"_{runtime.name}").glob("*.py")]
    return sorted(path for path in sources if wanted.get(path.stem, True))


def compile_module(name: str, source: bytes, march: str | None, *options: str) -> bytes:
    import mpy_cross

    with tempfile.TemporaryDirectory() as scratch:
        text, code = Path(scratch, "in.py"), Path(scratch, "out.mpy")
        text.write_bytes(source)
        options += (f"-march={march}",) if march else ()
        command = [mpy_cross.mpy_cross, *options, "-s", name, "-o", code, text]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            said = " ".join(result.stderr.replace(str(text), name).split())
            reason = said.partition("last): ")[2] or said
            raise GrainwireError(f"MicroPython cannot compile {name}: {reason}")
        return code.read_bytes()


def takes_compiled(runtime: Runtime) -> bool:
    """CircuitPython's .mpy is another format."""
    return runtime.name == "micropython" and runtime.mpy & 255 == _MPY_VERSION


def module_for(runtime: Runtime, name: str, source: bytes) -> tuple[str, bytes]:
    """The name and the bytes of a .py file as this board should get it."""
    if not takes_compiled(runtime):
        return name, source
    return name.removesuffix(".py") + ".mpy", compile_module(name, source, architecture(runtime))


def starters(runtime: Runtime) -> dict[str, bytes]:
    """The modules that stand beside the package, and outlive its updates."""
    return dict(
        module_for(runtime, name, (SOURCE.parent / name).read_bytes()) for name in _STARTERS
    )


def build(runtime: Runtime) -> dict[str, bytes]:
    """The files, by their paths inside the package."""
    files = _modules(runtime)
    return files | {BUILD: sha256(repr(sorted(files.items())).encode()).hexdigest()[:16].encode()}


def _modules(runtime: Runtime) -> dict[str, bytes]:
    paths = {path.relative_to(SOURCE).as_posix(): path for path in needed(runtime)}
    if not takes_compiled(runtime):
        return {name: path.read_bytes() for name, path in paths.items()}
    sources = {
        name.removesuffix(".py").replace("/", "."): path.read_text("utf-8")
        for name, path in paths.items()
    }
    march = architecture(runtime)
    return {
        # Line numbers, which would be those of the joined text, are left out.
        name.replace(".", "/") + ".mpy": compile_module(name, text.encode(), march, "-O3")
        for name, text in link(sources, _BUNDLES, grainlet.__all__).items()
    }
