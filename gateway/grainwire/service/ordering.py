"""How any other process has the running gateway give an order to a board."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import msgpack

from ..downlink.commands import GRACE_MS, call_request
from ..downlink.declarations import check_names
from ..downlink.records import UNKNOWN, Outcome
from ..downlink.updates import Parcel
from ..oms.errors import GrainwireError, brief
from .control import Answer, NoGatewayError, Waiting, requesting

DEFAULT_TIMEOUT_S = 10
MAX_TIMEOUT_S = 86_400


def call(
    folder: Path,
    name: str,
    command: str,
    arguments: Mapping[str, Any],
    timeout_s: float,
    asked_by: str,
    waiting: Waiting = nullcontext,
) -> Outcome:
    """A call that is refused here or by the gateway raises, and has left no record."""
    check_call(command, arguments, timeout_s)
    given = [name, command, arguments, _as_ms(timeout_s), asked_by]
    try:
        with _ordering(folder, "call", given, timeout_s + GRACE_MS / 1000, waiting) as answer:
            return Outcome(*answer["answer"])
    except NoGatewayError as error:
        if not error.was_asked:
            raise
        return Outcome(UNKNOWN, reason="the gateway stopped meanwhile")


def check_call(command: str, arguments: Mapping[str, Any], timeout_s: float) -> None:
    """As far as that can be told without the board's declarations."""
    check_names(command, *arguments)
    call_request(0, command, dict(arguments))
    _as_ms(timeout_s)


def survey(folder: Path, name: str, timeout_s: float) -> Any:
    """What the board runs, or None if it has not said so in time."""
    with _ordering(folder, "survey", [name, _as_ms(timeout_s)], timeout_s) as answer:
        return answer["answer"]


@contextmanager
def delivering(
    folder: Path, name: str, parcel: Parcel, asked_by: str, order_id: str | None
) -> Iterator[tuple[str, int]]:
    """It is sent while the block lasts. Yields the order's id, and the gateway's process id."""
    packed = base64.b64encode(msgpack.packb(parcel)).decode()
    with _ordering(folder, "update", [name, packed, asked_by, order_id], 0) as answer:
        yield answer["answer"], answer["pid"]


@contextmanager
def _ordering(
    folder: Path, order: str, given: list[Any], patience_s: float, waiting: Waiting = nullcontext
) -> Iterator[Answer]:
    with requesting(folder, {"order": order, "given": given}, patience_s, waiting) as answer:
        if "answer" not in answer:
            raise GrainwireError(answer.get("error", "the running gateway is too old: restart it"))
        yield answer


def _as_ms(timeout_s: float) -> int:
    if type(timeout_s) not in (int, float) or not 0 < timeout_s <= MAX_TIMEOUT_S:
        raise GrainwireError(
            f"a timeout is above 0 and at most {MAX_TIMEOUT_S:,} seconds, not {brief(timeout_s)}"
        )
    return round(1000 * timeout_s)
