"""`install.py`, which a user runs in a clone."""

import os
import subprocess
import sys

import pytest
import tomli

from support.needs import ROOT


def install(home, *extras, pretence="", **environment):
    """As an ordinary user, even for root, whose installation would go to /opt."""
    code = f"import os, platform, runpy, sys; os.geteuid = lambda: 1000; {pretence}\n"
    code += f"runpy.run_path({str(ROOT / 'install.py')!r}, run_name='__main__')"
    return subprocess.run(
        [sys.executable, "-c", code, *extras],
        env=os.environ | {"HOME": str(home), **environment},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("pretence", "words"),
    [
        ("sys.maxsize = 2**31 - 1", "Raspberry Pi OS (64-bit)"),
        ("platform.machine = lambda: 'riscv64'", "this is riscv64"),
        ("sys.version_info = (3, 9)", "Python 3.10 or later"),
        ("import subprocess, tempfile, venv; sys.platform = 'win32'", "WSL"),
        ("sys.version_info = (3, 15); os.environ['PATH'] = ''", "C compiler"),
        ("sys.argv.append('tabels')", "there is no extra tabels"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(tmp_path, pretence, words):
    result = install(tmp_path, pretence=pretence)
    assert result.returncode and words in result.stderr and "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_it_offers_every_extra_that_is_for_users(tmp_path):
    project = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = set(project["optional-dependencies"]) - {"bench", "dev", "fuzz", "harness", "setup"}
    assert ", ".join(sorted(extras)) in install(tmp_path, "--help", COLUMNS="200").stdout


@pytest.mark.timeout(600)
def test_a_plain_install_is_small_and_whole(tmp_path):
    result = install(tmp_path)
    assert result.returncode == 0, result.stderr
    assert f'export PATH="{tmp_path}/.local/bin:$PATH"' in result.stdout
    environment = tmp_path / ".local/lib/grainwire"
    assert sum(path.lstat().st_blocks * 512 for path in environment.rglob("*")) <= 200_000_000
    demo = [tmp_path / ".local/bin/grainwire", "demo", "--seconds", "1", "--http", "off"]
    assert "each once" in subprocess.check_output(demo, cwd=tmp_path, text=True)
    imports = "import amqtt.broker, mcp.server, mpremote.transport_serial, numpy.testing, psycopg"
    subprocess.run([environment / "bin/python", "-c", imports], check=True)
