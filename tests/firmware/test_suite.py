"""The one firmware suite, on every interpreter."""

import os
import re
import subprocess
import sys

import pytest

import cortex_m
from grainwire.provision.library import compile_module
from support.needs import ROOT, program

SUITE = ROOT / "tests" / "suite"
STANDINS = ROOT / "tests" / "standins"
CHECKS = sum(len(re.findall("^def check_", p.read_text(), re.M)) for p in SUITE.glob("check_*.py"))
ALL_OK = f"suite: {CHECKS} ok, 0 not ok"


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
    assert ALL_OK in result.stdout, result.stdout + result.stderr


def test_on_a_cortex_m_with_the_rp2040s_instructions():
    program("qemu-system-arm")
    files = {f"vectors/{p.name}": p.read_bytes() for p in (ROOT / "shared_vectors").glob("*.json")}
    for folder in (ROOT / "firmware", SUITE, STANDINS / "no_mbedtls", STANDINS / "cortex_m"):
        files |= cortex_m.modules(folder)
    statement = (
        "import run, grainlet._encode_viper, grainlet._sha256_viper; run.main('/rom/vectors')"
    )
    output = cortex_m.run(program("cortex-m.elf"), files, statement)
    assert ALL_OK in output, output


@pytest.mark.parametrize("architecture", ["armv6m", "armv7emsp", "xtensawin", "rv32imc"])
def test_every_module_compiles(architecture):
    for source in (ROOT / "firmware").rglob("*.py"):
        if "_cpython" not in source.parts:
            code = compile_module(source, architecture)
            has_machine_code = code[2] >> 2 != 0
            assert has_machine_code == ("@micropython.viper" in source.read_text()), source
