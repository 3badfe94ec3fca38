import re
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from grainwire.cli.listing import LISTED
from grainwire.cli.parser import commands_under, parse
from reference import commands
from support.manual import PAGES, blocks_of, shows
from support.needs import ROOT

COMMANDS = [command for word in LISTED for command in commands_under(word)]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def sources(folder):
    return "".join(path.read_text() for path in (ROOT / folder).rglob("*.py"))


def anchors(page):
    tokens = MarkdownIt().parse(page.read_text())
    titles = [tokens[at + 1].content for at, one in enumerate(tokens) if one.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_a_command_explains_its_options_and_its_example_parses(command):
    assert all(one.settings["help"] for one in command.options if one.names[0].startswith("-"))
    assert parse(command.example.partition(">")[0].split()).handler == command.handler


def test_the_reference_of_commands_is_current():
    stored = (ROOT / "docs/reference/commands.md").read_text()
    assert stored == commands.page(), "renew it: cd tools && ../.venv/bin/python -m reference"


def test_the_help_lists_every_command_and_loads_none():
    code = "import sys, grainwire.cli as c\ntry: c.main(['--help'])\nfinally: print(*sys.modules)"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert {command.name.split()[0] for command in COMMANDS} == set(LISTED) <= set(said.split())
    assert said.index("Everyday:") < said.index("  flash") < said.index("Robots:")
    assert "grainwire.store" not in said and "grainwire.cli.commands." not in said


def test_every_page_with_examples_is_followed():
    followed = set(re.findall(r'"([\w/-]+\.md)"', sources("tests/manual")))
    assert {name_of(page) for page in PAGES if blocks_of(page)} <= followed


def test_output_that_differs_from_the_page_is_noticed():
    printed = "time  value\n2026-01-02T03:04:05.678Z  21.5 °C\n2 readings\n"
    assert shows("2025-06-01T00:00:00.000Z 21.5 ...\n...\n2 readings", printed)
    assert shows("3 readings", printed, numbers_vary=True)
    for wrong in ("3 readings", "readings", "2 readings\ntime value"):
        assert not shows(wrong, printed)


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("CHANGELOG.md"), *sorted(ROOT.glob("boards/**/*.md"))], ids=name_of
)
def test_links_and_named_tests_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), (target, anchor)
    for name in re.findall(r"`((?:test|check)_\w+)`", text):
        assert f"def {name}(" in sources("tests"), name
