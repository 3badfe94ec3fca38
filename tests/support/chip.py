"""The emulated Pico, for tests."""

import contextlib
import tempfile
from pathlib import Path

from grainwire.provision import library
from pico.board import Pico

from .needs import program


def new_pico(site, image=None, **options):
    program("pico")
    folder = tempfile.mkdtemp(prefix="pico", dir=site.path)
    return site._cleanup.enter_context(contextlib.closing(Pico(Path(folder), image, **options)))


def compiled(folder):
    """Each module below a folder on its own, by its path on the board."""
    return {
        path.relative_to(folder).with_suffix(".mpy").as_posix(): library.compile_module(
            path.name, path.read_bytes(), "armv6m"
        )
        for path in folder.rglob("*.py")
        if not {"_cpython", "_circuitpython"} & {*path.parts}
    }
