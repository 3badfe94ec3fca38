"""The project as users get it: a wheel, a git URL, mip, and a frozen build."""

import json
import os
import subprocess
import sys
import sysconfig
import tarfile
import venv

import pytest

import grainlet
import grainwire
from grainwire.service.advice import for_device
from processes import free_port, listens
from support.console import Console
from support.needs import ROOT, program
from support.site import counting, wait_for

FOR_MICROPYTHON = sorted(
    path.relative_to(ROOT / "firmware").as_posix()
    for path in (ROOT / "firmware").rglob("*.py")
    if path.parent.name in ("firmware", "grainlet", "_micropython")
)


def installed(tmp_path, source):
    """Into a new environment, which borrows only the dependencies from this one."""
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", source]
    subprocess.run(pip, check=True, capture_output=True)
    (next((tmp_path / "env/lib").iterdir()) / "site-packages/borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    where = subprocess.check_output(
        [python, "-c", "import grainlet; print(grainlet.__file__)"], cwd=tmp_path
    )
    assert str(tmp_path) in where.decode()
    return tmp_path / "env/bin/grainwire"


def demo(command, micropython, cwd):
    environment = os.environ | {"GRAINWIRE_MICROPYTHON": micropython}
    output = subprocess.check_output(
        [command, "demo", "--seconds", "1"], env=environment, cwd=cwd, text=True
    )
    assert "4 readings recorded, 4 stored" in output and "sensor_read" in output
    assert "its pump, which cools it for 2 s: done" in output
    return output


def test_demo_and_flash_from_a_wheel(site):
    build = [sys.executable, "-m", "build", "--outdir", site.path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    command = installed(site.path, next(site.path.glob("*.whl")))
    assert "under MicroPython 1.29" in demo(command, program("micropython"), site.path)
    flash = [command, "flash", "b", "--port", Console(site).port, "--data", site.data]
    assert "a reading is stored" in subprocess.check_output(flash, cwd=site.path, text=True)


def test_demo_from_a_git_url_with_no_micropython(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    command = installed(tmp_path, f"git+{ROOT.as_uri()}")
    assert "same firmware under CPython" in demo(command, "no-such-program", tmp_path)


def test_mip_installs_a_library_that_works(site):
    package = json.loads((ROOT / "package.json").read_text())
    assert package == {
        "version": grainlet.__version__,
        "urls": [[f, f"firmware/{f}"] for f in FOR_MICROPYTHON],
    }
    port = free_port()
    site.start(sys.executable, "-m", "http.server", "--bind", "127.0.0.1", port, cwd=ROOT)
    wait_for(lambda: listens(port))
    code = f"import mip; mip.install('http://127.0.0.1:{port}/package.json', target='lib')\n"
    code += "import grainlet; assert grainlet.selftest()"
    environment = os.environ | {"MICROPYPATH": ".frozen:lib"}
    subprocess.run([program("micropython"), "-c", code], env=environment, cwd=site.path, check=True)


def test_the_manifest_freezes_every_module_for_micropython():
    frozen = []

    def package(package_path, files=None, base_path=".", opt=None):
        frozen.extend(f"{base_path}/{package_path}/{name}" for name in files)

    def module(name, base_path="."):
        frozen.append(f"{base_path}/{name}")

    exec(
        (ROOT / "manifest.py").read_text(),
        {"package": package, "module": module, "metadata": lambda description: None},
    )
    assert frozen == [f"firmware/{name}" for name in FOR_MICROPYTHON]


def test_the_version_is_written_only_in_grainlet_and_for_mip():
    assert grainwire.__version__ == grainlet.__version__
    sources = [*(ROOT / "gateway").rglob("*.py"), *(ROOT / "firmware").rglob("*.py")]
    sources += [ROOT / name for name in ("pyproject.toml", "manifest.py", "install.py")]
    holders = [path for path in sources if f'"{grainlet.__version__}"' in path.read_text("utf-8")]
    assert holders == [ROOT / "firmware/grainlet/__init__.py"]


def test_a_board_of_the_first_release_is_advised_to_update_and_then_to_use_a_cable(site):
    config = site.enrol("old")
    with tarfile.open(ROOT / "tests/released/b333a39/firmware.tar.xz") as archive:
        archive.extractall(site.path / "released", filter="data")
    next((site.path / "released").rglob("grainlet")).rename(config.with_name("grainlet"))
    site.gateway()
    site.board(config, counting(1)).finish()
    advice = {one.topic: one.text for one in for_device(site.status()["devices"][0], True)}
    assert f"grainlet 0.1.0, and this gateway has {grainlet.__version__}" in advice["version"]
    assert "grainwire flash old" in site.refusal("device", "update", "old")


@pytest.mark.parametrize("which", [[], ["mission"]])
def test_with_no_pseudo_terminals_the_demo_says_so(tmp_path, which):
    as_on_windows = "import serial, sys; sys.modules['tty'] = None; import grainwire.__main__"
    command = [sys.executable, "-c", as_on_windows, "demo", *which]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("grainwire: the demo needs pseudo-terminals")
