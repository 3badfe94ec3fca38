"""The one firmware suite, on every interpreter."""

import os
import re
import subprocess
import sys
from contextlib import closing

import pytest

from grainwire.provision.library import compile_module
from grainwire.provision.repl import Repl
from support.chip import compiled, new_pico
from support.needs import ROOT, program

SUITE = ROOT / "tests" / "suite"
STANDINS = ROOT / "tests" / "standins"
CHECKS = {
    path.stem.removeprefix("check_"): len(re.findall("^def check_", path.read_text(), re.M))
    for path in SUITE.glob("check_*.py")
}
# The suite makes file systems of its own, after the first megabyte.
LEAVE_SPARE_FLASH = """
import rp2, vfs
device = rp2.Flash(start=0, len=1 << 20)
vfs.umount("/")
vfs.VfsLfs2.mkfs(device, progsize=256)
vfs.mount(vfs.VfsLfs2(device, progsize=256), "/")
"""


def all_ok(checks):
    return f"suite: {checks} ok, 0 not ok"


@pytest.mark.parametrize(
    "runtime", ["cpython", "micropython", "micropython-1.28", "micropython-32"]
)
def test_on_a_host_interpreter(runtime):
    command = [sys.executable] if runtime == "cpython" else [program(runtime), "-X", "heapsize=16M"]
    result = subprocess.run(
        [*command, SUITE / "run.py", ROOT / "shared_vectors"],
        env=os.environ | {"MICROPYPATH": f"{ROOT / 'firmware'}:{SUITE}:{STANDINS / 'no_mbedtls'}"},
        capture_output=True,
        text=True,
    )
    assert all_ok(sum(CHECKS.values())) in result.stdout, result.stdout + result.stderr


@pytest.mark.timeout(600)
@pytest.mark.parametrize("module", sorted(CHECKS, reverse=True))
def test_on_the_pico(site, module):
    pico = new_pico(site, paced=False)
    files = compiled(ROOT / "firmware") | compiled(SUITE)
    files |= {f"vectors/{p.name}": p.read_bytes() for p in (ROOT / "shared_vectors").glob("*.json")}
    with closing(Repl(pico.usb)) as repl:
        repl.interrupt()
        repl.run(LEAVE_SPARE_FLASH)
        for path, data in files.items():
            if module in path or not path.startswith("check_"):
                repl.write(path, data)
        output = repl.run(f"import run; run.main('vectors', [{module!r}])", timeout_s=550)
    assert all_ok(CHECKS[module]) in output, output


@pytest.mark.parametrize("architecture", ["armv6m", "armv7emsp", "xtensawin", "rv32imc"])
def test_every_module_compiles(architecture):
    for source in (ROOT / "firmware").rglob("*.py"):
        if "_cpython" not in source.parts:
            code = compile_module(source.name, source.read_bytes(), architecture)
            has_machine_code = code[2] >> 2 != 0
            assert has_machine_code == ("@micropython.viper" in source.read_text()), source
