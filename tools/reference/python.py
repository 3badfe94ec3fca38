"""docs/reference/python.md, from the signatures and docstrings of the public names."""

import ast
import enum
import inspect
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

from grainlet import Sensor
from grainlet._declared import Setting
from grainwire import Goal, LLMClient, MemoryStore, SigningKey, Step
from grainwire.embeddings import EmbeddingProvider
from grainwire.mission.attachments import Attachments
from grainwire.mission.checkpoints import Checkpoint
from grainwire.mission.judging import Verdict
from grainwire.mission.observations import Observation
from grainwire.mission.rules import Rule
from grainwire.mission.run_log import Run
from grainwire.mission.workflows import Workflow
from grainwire.store.following import Followed, Follower
from grainwire.tools import Answer, Tool

_OPENING = """\
# Python reference

This page is generated from the first paragraph of each docstring. Python's `help` has the rest, as
in `help(grainwire.Robot.goal)`. A name with no module before it is an object that a call hands you.
[Concepts](../concepts.md) defines our words."""

_MODULES = (
    *("grainlet", "grainwire"),
    *(f"grainwire.{name}" for name in ("config", "consolidation", "embeddings", "types")),
)
# Programs are handed these, and do not import them.
_HANDED = (
    *(Setting, Follower, Followed, Answer, Tool),
    *(Verdict, Workflow, Run, Rule, Checkpoint, Observation, Attachments),
)
_NOT_CALLED = (Sensor, Goal, Step, MemoryStore, SigningKey, *_HANDED)
_PROTOCOLS = (LLMClient, EmbeddingProvider)
_PRIVATE = "For this package"  # begins the docstring of a method that is not for users

# A name goes under the longest package here that its module is in.
_HEADINGS = {
    "grainlet": "On a board",
    "grainwire": "The store",
    "grainwire.mission": "Missions",
    "grainwire.memory": "The memory",
    "grainwire.tools": "The memory",
    "grainwire.memory.models": "Models",
    "grainwire.oms": "Grains, keys and errors",
}
_FIRST = (
    *("Node", "Sensor", "Setting", "Store", "Follower", "Followed", "Robot", "Goal", "Step"),
    *("SpatioTemporalMemory", "Answer", "Tool", "SpatioTemporalMemoryConfig", "MemoryStore"),
    *("LLMClient", "EmbeddingProvider"),
)


def page() -> str:
    sections: dict[str, list[str]] = {heading: [] for heading in _HEADINGS.values()}
    for thing, name in sorted(public().items(), key=lambda item: _rank(item[0])):
        package = max(filter(thing.__module__.startswith, _HEADINGS), key=len)
        sections[_HEADINGS[package]] += _entry(thing, name)
    parts = (part for heading, own in sections.items() for part in (f"## {heading}", *own))
    return "\n\n".join((_OPENING, *parts)) + "\n"


def public() -> dict[Any, str]:
    """Each class and function that programs use, with the name that they know it by."""
    found: dict[Any, str] = {}
    for module in map(import_module, _MODULES):
        for name in module.__all__:
            found.setdefault(getattr(module, name), f"{module.__name__}.{name}")
    return found | {kind: kind.__name__ for kind in _HANDED}


def members(kind: type) -> dict[str, Any]:
    """Its public methods and properties, in the order of the source."""
    own = (base for base in kind.__mro__ if base.__module__.startswith(_MODULES))
    names = (name for base in own for name in vars(base) if name[0] != "_")
    found = {name: getattr(kind, name) for name in names}
    return {
        name: one
        for name, one in found.items()
        if (_is_method(one) or isinstance(one, property | cached_property))
        and not summary(one).startswith(_PRIVATE)
    }


def summary(thing: Any) -> str:
    """The first paragraph of a docstring that is in the source, since Python makes some up."""
    text = ast.get_docstring(_source(thing)) if inspect.isclass(thing) else thing.__doc__
    return " ".join((text or "").split("\n\n")[0].split())


def _rank(thing: Any) -> tuple[int, bool]:
    name = thing.__name__
    return _FIRST.index(name) if name in _FIRST else len(_FIRST), not inspect.isclass(thing)


def _entry(thing: Any, name: str) -> Iterator[str]:
    if not inspect.isclass(thing):
        yield f"### `{name}{_signature(thing)}`"
        yield summary(thing)
        return
    if issubclass(thing, enum.Enum):
        yield f"### `{name}`"
        yield f"{summary(thing)} Values: {', '.join(f'`{one.name}`' for one in thing)}."
        return
    is_plain = thing in (*_NOT_CALLED, *_PROTOCOLS) or issubclass(thing, Exception)
    yield f"### `{name}{'' if is_plain or is_dataclass(thing) else _signature(thing)}`"
    # What a protocol has already said is not said again for each class that meets it.
    own, protocols = members(thing), () if thing in _PROTOCOLS else _PROTOCOLS
    said = {one for protocol in protocols for one in members(protocol) if one in own}
    own = {one: member for one, member in own.items() if one not in said}
    properties = (one for one, member in own.items() if not _is_method(member))
    held = () if said else dict.fromkeys((*_attributes(thing), *properties))
    listed = ", ".join(f"`{one}`" for one in held)
    yield summary(thing) + (f" Attributes: {listed}." if listed else "")
    if methods := [(one, member) for one, member in own.items() if _is_method(member)]:
        yield "\n".join(f"- `{one}{_signature(m)}`: {summary(m)}" for one, m in methods)


def _is_method(member: Any) -> bool:
    return inspect.isfunction(member) or inspect.ismethod(member)


def _source(kind: type) -> ast.ClassDef:
    (definition,) = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    return definition


def _attributes(kind: type) -> Iterator[str]:
    """Its public fields, and what its methods set on `self`."""
    names = list(inspect.get_annotations(kind))
    stored = []
    for node in ast.walk(_source(kind)):
        match node:
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                stored.append((node.lineno, node.col_offset, name))
    return (name for name in (*names, *(one[2] for one in sorted(stored))) if name[0] != "_")


def _signature(function: Any) -> str:
    """It has no annotations, which each version of Python prints in its own way."""
    given = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in given if one.name != "self"]
    return str(inspect.Signature(bare))
