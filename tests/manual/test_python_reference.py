"""docs/reference/python.md, and the docstrings that it is made from."""

import inspect
import typing

from reference import python
from support.needs import ROOT

CLASSES = [thing for thing in python.public() if inspect.isclass(thing)]


def test_every_public_name_has_a_docstring():
    things = {name: thing for thing, name in python.public().items()}
    for kind in CLASSES:
        things |= {f"{kind.__name__}.{name}": one for name, one in python.members(kind).items()}
    assert [name for name, thing in things.items() if not python.summary(thing)] == []


def test_whatever_a_public_method_returns_is_on_the_page():
    def names_in(hint):
        if inner := typing.get_args(hint):
            return {name for one in inner for name in names_in(one)}
        is_ours = inspect.isclass(hint) and hint.__module__.startswith("grain")
        if isinstance(hint, str):
            return {hint} if hint.isidentifier() and hint not in ("Any", "Function") else set()
        return {hint.__name__} if is_ours else set()

    methods = [one for kind in CLASSES for one in python.members(kind).values() if callable(one)]
    returned = {name for one in methods for name in names_in(one.__annotations__.get("return"))}
    assert "Verdict" in returned and returned <= {kind.__name__ for kind in CLASSES}


def test_the_page_is_not_stale():
    assert (ROOT / "docs/reference/python.md").read_text() == python.page()
