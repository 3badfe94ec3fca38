"""A public name is kept for good, so each is one that the docs describe."""

import re

from support.needs import ROOT


def test_every_public_name_is_documented(robot):
    steps = []

    def look(step):
        steps.append(step)

    workflow = robot.workflow("look", [look])
    things = [robot, robot.content, robot.goal("Look"), workflow, robot.run(workflow), steps[0]]
    prose = (ROOT / "docs/reference/python.md").read_text()
    code = re.findall(r"`([^`\n]+)`", prose)
    described = set(re.findall(r"\w+", " ".join(code)))
    public = {name for thing in things for name in dir(thing) if not name.startswith("_")}
    assert public - described == set()
