"""The part of grainlet that one board needs, compiled for it."""

import subprocess
import tempfile
from pathlib import Path

import grainlet

from ..oms.errors import GrainwireError
from .target import Runtime

SOURCE = Path(grainlet.__file__).parent
_OLDEST = {"micropython": (1, 23), "circuitpython": (9, 0)}
_MPY_VERSION, _MPY_NATIVE_VERSION = 6, 3
# As `sys.implementation._mpy` numbers them.
_ARCHITECTURES = (
    *(None, "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"),
    *("xtensa", "xtensawin", "rv32imc"),
)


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


def needed(runtime: Runtime, link: str) -> list[Path]:
    """The public interface is all there, since a module costs no RAM until it is used."""
    mqtt, viper = link.startswith("mqtt"), architecture(runtime) is not None
    own_dtls = not mqtt and not runtime.has_dtls
    wanted = {
        **dict.fromkeys(("_mqtt", "net"), mqtt),
        **dict.fromkeys(("_serial", "_packets", "serial"), not mqtt),
        **dict.fromkeys(("_dtls", "_ccm", "aes"), own_dtls),
        **dict.fromkeys(("_encode_viper", "_sha256_viper"), viper),
        "mbedtls": not mqtt and runtime.has_dtls,
        "_encode": not viper,
        "_sha256_rp2350": viper and "RP2350" in runtime.machine,
    }
    sources = [*SOURCE.glob("*.py"), *(SOURCE / f"_{runtime.name}").glob("*.py")]
    return sorted(path for path in sources if wanted.get(path.stem, True))


def compile_module(source: Path, march: str | None) -> bytes:
    import mpy_cross

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out.mpy"
        options = [f"-march={march}"] if march else []
        command = [mpy_cross.mpy_cross, *options, "-s", source.name, "-o", out, source.resolve()]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            reason = (
                " ".join(result.stderr.split()).partition("last): ")[2] or result.stderr.strip()
            )
            raise GrainwireError(f"MicroPython cannot compile {source.name}: {reason}")
        return out.read_bytes()


def build(runtime: Runtime, link: str) -> dict[str, bytes]:
    """The files, by their paths inside the package. CircuitPython's .mpy is another format."""
    compiled = not runtime.circuitpython and runtime.mpy & 255 == _MPY_VERSION
    march = architecture(runtime)
    return {
        source.relative_to(SOURCE).with_suffix(".mpy" if compiled else ".py").as_posix(): (
            compile_module(source, march) if compiled else source.read_bytes()
        )
        for source in needed(runtime, link)
    }
