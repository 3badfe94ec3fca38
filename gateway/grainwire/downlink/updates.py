"""Sending an update to a board, in pieces, from wherever an earlier try left off."""

from concurrent.futures import Future
from hashlib import sha256
from typing import Any, NamedTuple

from ..store.sqlite.folder import DataFolder
from .jobs import Job, Pause, Rank, RefusedError, Request, Steps, asked, obeyed
from .messages import PART_SIZE, Kind
from .records import FAILED, NOT_DELIVERED, UNKNOWN, Endings, Outcome, outcome_of

_LINK_OF_CHAIN = 512
_ASK_AGAIN_MS = 1000


class Parcel(NamedTuple):
    """By their paths on the board: a file, a folder of files, or None for what is to go."""

    targets: dict[str, bytes | dict[str, bytes] | None]
    trial_s: int

    def paths(self) -> list[str]:
        """Of what is sent."""
        return [path for path, content in self.targets.items() if content is not None]

    def files(self) -> dict[str, bytes]:
        """By the names under which they wait on the board."""
        files: dict[str, bytes] = {}
        for number, content in enumerate(self.targets.values()):
            if isinstance(content, dict):
                files |= {f"{number}/{name}": data for name, data in content.items()}
            elif content is not None:
                files[str(number)] = content
        return files

    def digest(self) -> str:
        """A chain, so that a board can check it with little memory and no long pause."""
        chain = b""
        for data in self.files().values():
            for at in range(0, len(data) + 1, _LINK_OF_CHAIN):
                chain = sha256(chain + data[at : at + _LINK_OF_CHAIN]).digest()
        return chain.hex()

    def plan(self, order_id: str) -> dict[str, Any]:
        return {
            "version": 1,
            "id": order_id,
            "digest": self.digest(),
            "trial_s": self.trial_s,
            "targets": [[path, content is not None] for path, content in self.targets.items()],
            "files": [[name, len(data)] for name, data in self.files().items()],
        }


class Survey(Job):
    """What the board runs, so that an update can be compiled for it."""

    rank = Rank.UPDATE

    def __init__(self, deadline_ms: int, told: "Future[Any]") -> None:
        self._deadline_ms = deadline_ms
        self._told = told

    def steps(self) -> Steps[None]:
        try:
            self._told.set_result((yield from asked(Kind.SURVEY)))
        except RefusedError as error:
            self._told.set_exception(error)

    def is_wanted(self, now_ms: int) -> bool:
        if now_ms >= self._deadline_ms:
            self._told.set_result(None)
        return not self._told.done()


class Delivery(Job):
    """It ends at the switch. The verdict of the trial comes with the board's description."""

    rank = Rank.UPDATE

    def __init__(self, folder: DataFolder, endings: Endings, order_id: str, parcel: Parcel) -> None:
        self.order_id = order_id
        self.is_withdrawn = False  # any thread may set it
        self._sent = 0
        self._folder = folder
        self._endings = endings
        self._plan = parcel.plan(order_id)
        self._data = b"".join(parcel.files().values())
        self._switch = Request(Kind.SWITCH)

    @property
    def size(self) -> int:
        return len(self._data)

    @property
    def percent_sent(self) -> int:
        return 100 * self._sent // self.size if self.size else 100

    def steps(self) -> Steps[None]:
        ending = outcome_of(self._folder, self.order_id)
        if ending and ending.outcome != UNKNOWN:
            return
        try:
            progress = yield from self._begun()
            if progress.get("phase") == "staging":
                self._switch.is_sent = False
                for at in range(progress["held"], self.size, PART_SIZE):
                    self._sent = at
                    yield from obeyed(Request(Kind.PIECE, self._data[at : at + PART_SIZE]))
                yield from obeyed(self._switch)
        except RefusedError as error:
            self._endings.add(self.order_id, Outcome(FAILED, reason=str(error)))

    def is_wanted(self, now_ms: int) -> bool:
        if self.is_withdrawn:
            outcome = UNKNOWN if self._switch.is_sent else NOT_DELIVERED
            ending = Outcome(outcome, reason="whoever sent it stopped waiting")
            self._endings.add(self.order_id, ending)
        return not self.is_withdrawn

    def _begun(self) -> Steps[dict[str, Any]]:
        """An earlier update that is still on trial has its verdict first."""
        while True:
            progress = yield from asked(Kind.BEGIN, self._plan)
            held = progress.get("held", 0) if isinstance(progress, dict) else None
            if type(held) is not int or not 0 <= held <= self.size:
                raise RefusedError("its answer cannot be read")
            if progress.get("id") == self.order_id:
                return dict(progress, held=held)
            yield Pause(_ASK_AGAIN_MS)
