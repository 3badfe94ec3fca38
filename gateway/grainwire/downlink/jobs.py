"""What the gateway wants of a board, written as a generator of requests."""

import json
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

from ..ingest.frames import Frame
from ..oms.errors import GrainwireError
from .messages import MAX_REQUEST, Kind, Status


class RefusedError(GrainwireError):
    """The board would not do it, or its answer makes no sense."""


class Rank(IntEnum):
    """Between requests, the job of the lowest rank goes first."""

    COMMAND = 0
    DESCRIPTION = 1
    LIMITS = 2
    SETTINGS = 3
    LOG = 4
    UPDATE = 5


@dataclass
class Request:
    kind: Kind | None  # None only greets: the board obeys nothing, and says how long it has run
    data: bytes = b""
    is_sent: bool = False  # whole, so that the board may have obeyed it


class Pause(NamedTuple):
    duration_ms: int


class Answer(NamedTuple):
    status: Status
    data: bytes
    frame: Frame  # that brought its last page
    now_ms: int  # monotonic

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


_T = TypeVar("_T")
Steps = Generator[Request | Pause, Answer, _T]


class Job(ABC):
    rank: Rank

    @abstractmethod
    def steps(self) -> Steps[None]:
        """Begun afresh whenever the board turns out to have started again."""

    def is_wanted(self, now_ms: int) -> bool:
        """Asked at every tick, whether or not the board answers."""
        return True


def as_request(kind: Kind, value: object) -> Request:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        data = text.encode()
    except (ValueError, TypeError, RecursionError) as error:
        raise RefusedError(f"a board takes only what JSON can hold: {error}") from None
    if len(data) > MAX_REQUEST:
        raise RefusedError(f"that is {len(data):,} bytes, and a board takes {MAX_REQUEST:,}")
    return Request(kind, data)


def obeyed(request: Request) -> Steps[Answer]:
    answer = yield request
    if answer.status != Status.DONE:
        raise RefusedError(answer.text)
    return answer


def asked(kind: Kind, value: object = None) -> Steps[Any]:
    return parsed((yield from obeyed(as_request(kind, value))).data)


def parsed(data: bytes) -> Any:
    """Whatever this gives can be written as JSON and as UTF-8."""
    try:
        value = json.loads(data.decode(errors="replace"))
        return json.loads(
            json.dumps(value, ensure_ascii=False, allow_nan=False).encode(errors="replace")
        )
    except (ValueError, RecursionError):
        raise RefusedError("its answer cannot be read") from None
