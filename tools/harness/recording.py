"""A recorded experience with questions about it: what each data set is read into."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from grainwire import GrainwireError

_Read = TypeVar("_Read")


class Moment(NamedTuple):
    text: str
    time: float
    layer: str
    position: tuple[float, ...] = (0.0, 0.0, 0.0)
    label: str = ""  # by which a question names it as evidence
    is_body: bool = False


class Query(NamedTuple):
    text: str
    answer: str | None  # None where the recording does not say
    category: str
    evidence: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()


class Recording(NamedTuple):
    name: str
    episodes: dict[str, list[Moment]]
    queries: list[Query]


def read_json(name: Path, content: bytes, read: Callable[[Any], _Read]) -> _Read:
    """What `read` makes of a file. One of another layout is refused, with its name."""
    try:
        return read(json.loads(content))
    except KeyError as error:
        raise GrainwireError(f"{name} has another layout: {error} is missing") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise GrainwireError(f"{name} cannot be read: {error}") from None
