"""The user's functions: those that do steps, and those that decide conditions."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from ..oms.errors import GrainwireError, brief
from ..store.goals import addresses_in
from ..store.storage import Storage
from .records import load, map_in, text_in
from .workflows import Route, Workflow

Named = dict[str, Callable[..., Any]]
_Listing = tuple[str | None, ...]


class MissingStepError(GrainwireError):
    """This program has no function for a step. Another may have."""


def by_name(things: Iterable[object]) -> Named:
    """The functions among them."""
    found: Named = {}
    for function in filter(callable, things):
        name = getattr(function, "__name__", "<unnamed>")
        if not name.isidentifier() or found.setdefault(name, function) != function:
            raise GrainwireError(f"each function of a workflow needs a name of its own, not {name}")
    return found


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # a built-in that does not say
        return count == 0
    return True


def _wants_the_step(function: Callable[..., Any]) -> bool:
    """A parameter with a default, such as `speed=0.5`, is not for it."""
    if not _takes(function, 1):
        return False
    first = next(iter(inspect.signature(function).parameters.values()))
    return first.default is first.empty or first.name == "step"


def call(function: Callable[..., Any], step: object) -> Any:
    return function(step) if _wants_the_step(function) else function()


def function_name(storage: Storage, workflow: Workflow, step: str) -> str:
    """The tool that the step is bound to, or else the step's own name."""
    bound = addresses_in(map_in(workflow.fields, "bindings").get(step))
    tool = load(storage, bound[0]) if bound else None
    return (tool and text_in(tool.fields, "tool_name")) or step


def _listing(workflow: Workflow, goal: str | None) -> _Listing:
    """Not its address, since a robot that takes over runs another's copy."""
    return goal, workflow.trigger, *workflow.steps


class Functions:
    """Conditions are kept apart, so that asking one never moves the robot by a clash of names."""

    def __init__(self) -> None:
        self.steps: Named = {}
        self.conditions: Named = {}
        self.made_with: WeakKeyDictionary[Workflow, Named] = WeakKeyDictionary()
        self._listed: dict[_Listing, Named] = {}

    def add_steps(self, steps: object) -> None:
        """A mapping of names to functions, or an object or module that has them."""
        if not isinstance(steps, Mapping):
            names = (name for name in dir(steps) if not name.startswith("_"))
            fixed = (n for n in names if not isinstance(getattr(type(steps), n, None), property))
            steps = {name: getattr(steps, name) for name in fixed}
        self.steps.update({name: one for name, one in steps.items() if callable(one)})

    def add_listed(self, workflow: object, goal: str | None = None) -> None:
        """A workflow keeps its own, and so does a goal, whatever else has the same names."""
        if isinstance(workflow, Workflow) and (steps := self.made_with.get(workflow)):
            self._listed[_listing(workflow, goal)] = steps
            self.steps.update({} if goal else steps)

    def steps_of(self, storage: Storage, workflow: Workflow, goal: str | None) -> Named:
        """Refuses a workflow that could not be run to its end."""
        known, found = dict(self.steps), {}
        for owner in (None, goal):
            known |= self._listed.get(_listing(workflow, owner), {})
        for step in Route(workflow).ahead():
            name = function_name(storage, workflow, step)
            function = known.get(name) or known.get(step)
            if function is None:
                raise MissingStepError(f"{workflow} needs a function for its step {brief(name)}")
            if inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function):
                raise GrainwireError(f"the step {brief(name)} must return, and not yield")
            if not (_takes(function, 0) or _takes(function, 1)):
                raise GrainwireError(f"the step {brief(name)} must take one `Step`, or nothing")
            found[step] = function
        return found
