import re
import subprocess
import sys

import pytest

from grainwire.cli.listing import LISTED
from grainwire.cli.parser import commands_under, parse
from support.needs import ROOT
from support.site import wait_for

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *ROOT.glob("boards/**/*.md")]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
]


COMMANDS = [command for word in LISTED for command in commands_under(word)]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_every_command_and_option_is_documented_and_its_example_parses(command):
    manual = "".join(page.read_text() for page in PAGES)
    assert f"`grainwire {command.name}`" in manual
    flags = {name for option in command.options for name in option.names if name[:2] == "--"}
    assert flags <= set(re.findall(r"--[a-z-]+", manual))
    assert parse(command.example.partition(">")[0].split()).handler == command.handler


def test_the_help_lists_every_command_and_loads_none():
    code = "import sys, grainwire.cli as c\ntry: c.main(['--help'])\nfinally: print(*sys.modules)"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert {command.name.split()[0] for command in COMMANDS} == set(LISTED) <= set(said.split())
    assert said.index("Everyday:") < said.index("  flash") < said.index("Robots:")
    assert "grainwire.store" not in said and "grainwire.cli.commands." not in said


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(site, code):
    config = site.enrol("boiler")
    if "Node(" in code:
        site.gateway()
    runtime = "micropython" if "grainlet" in code else "cpython"
    example = site.board(config, code, runtime, preamble=False)
    if "while True" not in code:
        assert example.finish()
    if "Node(" in code:
        assert wait_for(site.grains)[0]["object"] == "21.53"


def test_links_and_named_tests_exist():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("*.py"))
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
        for name in re.findall(r"`((?:test|check)_\w+)`", page.read_text()):
            assert f"def {name}(" in tests, name
