"""The gateway's side of live readers, of prompts, and of bringing readings up to date."""

import math
import socket
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..ingest.foreign.source import is_board
from ..ingest.prompting import SILENT_MS
from ..oms.errors import GrainwireError
from .control import Answer, has_hung_up, requesting

if TYPE_CHECKING:
    from ..ingest.reception import Reception

_MAX_BACKLOG = 4096  # messages for one reader. It gets from the store what is dropped here
_IDLE_S = 0.5
_PROMPT_AGAIN_S = 0.25  # a prompt or its answer may be lost
_LOOK_S = 0.002
LATE = "its readings up to this moment have not come in time"


class Completeness(NamedTuple):
    is_current: bool  # all that the board took before the call is committed
    until_ms: int | None  # its readings are complete up to this time, if that is known
    reason: str | None = None  # why it is not current
    is_at_rest: bool = False  # though it does not answer, its last word was a flush


def bring_up_to_date(
    folder: Path, devices: Iterable[bytes], timeout_s: float, *, unless_silent: bool = False
) -> dict[bytes, Completeness]:
    """For any process. It returns once all are current, or at the timeout.

    With `unless_silent`, it does not wait for a board that has missed its heartbeats.
    """
    ids = list(devices)
    request = {"up_to_date": [one.hex() for one in ids], "timeout_s": timeout_s}
    request["unless_silent"] = unless_silent
    try:
        with requesting(folder, request, timeout_s) as answer:
            if "answer" not in answer:
                raise GrainwireError("the running gateway is too old: restart it")
    except GrainwireError as error:
        return dict.fromkeys(ids, Completeness(False, None, str(error)))
    return {one: Completeness(*found) for one, found in zip(ids, answer["answer"], strict=True)}


def wait_until_current(reception: "Reception", request: Answer) -> list[Completeness]:
    ids = [bytes.fromhex(one) for one in request["up_to_date"]]
    devices = [member.device for one in ids if (member := reception.roster.get(one))]
    called, presences = reception.clock(), reception.presences()
    lately = {one for one, p in presences.items() if called.mono_ms - p.seen_mono_ms < SILENT_MS}
    boards = {one.id for one in devices if is_board(one)}
    silent = boards - lately if request.get("unless_silent") else set()
    devices = [one for one in devices if one.id not in silent]
    deadline, prompt_at = time.monotonic() + request["timeout_s"], 0.0
    while time.monotonic() < deadline:
        behind = [one for one in devices if reception.complete_until_ms(one.id) < called.exact_ms]
        if not behind:
            break
        if time.monotonic() >= prompt_at:
            prompt_at = time.monotonic() + _PROMPT_AGAIN_S
            for device in behind:
                reception.ask_for_readings(device)
        time.sleep(_LOOK_S)

    def found(device: bytes) -> Completeness:
        if reception.roster.get(device) is None:
            return Completeness(False, None, "it is revoked, has no key, or is not this gateway's")
        mono_ms = reception.complete_until_ms(device)
        until_ms = math.floor(mono_ms) + called.offset_ms if math.isfinite(mono_ms) else None
        if mono_ms >= called.exact_ms:
            return Completeness(True, until_ms)
        reason = "it is not connected" if device in silent else LATE
        return Completeness(False, until_ms, reason, reception.is_at_rest(device))

    return list(map(found, ids))


class LiveReaders:
    def __init__(self, reception: "Reception") -> None:
        self._reception = reception
        self._connections: set[socket.socket] = set()
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def serve(self, connection: socket.socket) -> None:
        """Until it hangs up. Only the thread that calls this ever waits for it."""
        backlog: deque[bytes] = deque(maxlen=_MAX_BACKLOG)
        stirred = threading.Event()

        def offer(message: bytes) -> None:
            backlog.append(message)
            stirred.set()

        self._connections.add(connection)
        with self._reception.previewing(offer), suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self._stopping and (stirred.wait(_IDLE_S) or not has_hung_up(connection)):
                stirred.clear()
                connection.sendall(b"".join([backlog.popleft() for _ in range(len(backlog))]))
        self._connections.discard(connection)


class Prompter:
    """The thread that times round trips, so that no commit delays one."""

    def __init__(self, reception: "Reception") -> None:
        self._reception = reception
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="prompts", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._reception.prompts_changed.set()
        self._thread.join()

    def _run(self) -> None:
        changed = self._reception.prompts_changed
        while not self._stopping:
            changed.wait(min(self._reception.prompt() / 1000, _IDLE_S))
            changed.clear()
