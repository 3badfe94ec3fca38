"""The library as `flash` joins and compiles it."""

import os
import subprocess

import pytest

from grainwire.provision import library
from grainwire.provision.linking import link
from grainwire.provision.target import Runtime
from support.needs import program
from support.site import STANDINS


@pytest.mark.parametrize("has_dtls", [True, False])
@pytest.mark.parametrize("mpy", [0xB06, 6], ids=["viper", "bytecode"])
def test_every_module_loads_and_every_public_name_is_there(tmp_path, mpy, has_dtls):
    runtime = Runtime("micropython", (1, 29), "", "linux", mpy, has_dtls=has_dtls)
    files = library.build(runtime)
    for name, code in files.items():
        (tmp_path / "grainlet" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "grainlet" / name).write_bytes(code)
    (tmp_path / "network.py").write_bytes((STANDINS / "chip/network.py").read_bytes())
    for name, code in library.starters(runtime).items():
        (tmp_path / name).write_bytes(code)
    paths = [name for name in files if "init" not in name and name != library.BUILD]
    modules = [name.removesuffix(".mpy").replace("/", ".") for name in paths]
    code = f"import grainlet\nfor name in {modules} + list(grainlet.MOVED): grainlet.load(name)\n"
    code += "for name in grainlet.__all__: getattr(grainlet, name)\nassert grainlet.selftest()"
    environment = os.environ | {"MICROPYPATH": str(tmp_path)}
    subprocess.run([program("micropython"), "-c", code], env=environment, check=True)


def test_constants_are_folded_and_imports_follow_their_names():
    sources = {
        "_a": "from ._c import const\nSIZE = const(4)\ndef size():\n    return SIZE",
        "_b": "from ._a import size\ndef twice():\n    return 2 * size()",
        "_c": "def const(value):\n    return value",
        "port.d": "from .._a import SIZE, size\nroom = SIZE + size()",
    }
    linked = link(sources, {"_b": ["_a", "_absent", "_b"]})
    assert " ".join(linked["_b"].split()) == "def size(): return 4 def twice(): return 2 * size()"
    assert linked["port.d"] == "from .._b import size\nroom = 4 + size()"


def test_only_parameters_that_no_caller_can_name_are_numbered():
    source = """
class Node:
    def poll(self, budget):
        return self._work(budget, twice=True)
    def _work(self, left, twice, *, besides=1):
        return sum(left for _ in range(1 + twice)) + besides
"""
    linked = link({"_a": source}, {}, ["Node"])["_a"]
    assert "poll(self, budget)" in linked and "_work(_0, _1, twice, *, besides=1)" in linked
    scope = {}
    exec(linked, scope)
    assert scope["Node"]().poll(budget=3) == 7


def test_two_meanings_of_one_name_are_not_joined():
    with pytest.raises(ValueError, match="define _limit"):
        link({"_a": "_limit = 1", "_b": "_limit = 2"}, {"_b": ["_a", "_b"]})
