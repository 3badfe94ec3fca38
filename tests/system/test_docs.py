import argparse
import re

import pytest

from grainwire.cli.parser import build_parser
from support.needs import ROOT
from support.site import wait_for

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *ROOT.glob("boards/**/*.md")]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
]


def commands(parser):
    groups = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    return (
        [leaf for p in groups[0].choices.values() for leaf in commands(p)] if groups else [parser]
    )


@pytest.mark.parametrize("command", commands(build_parser()), ids=lambda command: command.prog)
def test_every_command_and_option_is_documented_and_its_example_parses(command):
    manual = "".join(page.read_text() for page in PAGES)
    assert f"`{command.prog}`" in manual
    options = {name for name in command._option_string_actions if name.startswith("--")}
    assert options <= set(re.findall(r"--[a-z-]+", manual))
    example = command.epilog.partition("grainwire ")[2].partition(">")[0]
    assert build_parser().parse_args(example.split()).handler == command.get_default("handler")


def test_the_quick_help_is_the_whole_help():
    assert build_parser(only_to_list=True).format_help() == build_parser().format_help()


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
