"""Asking a board what it declares, whenever its frames show that this has changed."""

import logging
from typing import Any

from ..store.sqlite.folder import DataFolder
from .declarations import NOTHING, read_description
from .jobs import Job, Rank, RefusedError, Steps, asked
from .messages import Kind
from .records import DONE, FAILED, UPDATE, Outcome, end_order

_log = logging.getLogger(__name__)


class Description(Job):
    rank = Rank.DESCRIPTION

    def __init__(
        self, folder: DataFolder, device: bytes, state: int, states: dict[bytes, int]
    ) -> None:
        """`states` gets `state` once it is answered for. Should it have moved on, a frame tells."""
        self._folder = folder
        self._device = device
        self._state = state
        self._states = states

    def steps(self) -> Steps[None]:
        try:
            description = read_description((yield from asked(Kind.DESCRIBE)))
            if description.get("update", {}).get("phase") in ("passed", "failed"):
                self._note_verdict(description.pop("update"))
                yield from asked(Kind.FORGET)
        except RefusedError as error:
            _log.warning("a board did not describe itself: %a", str(error))
        else:
            if "stopped" in description:  # it may have stopped before it declared anything
                earlier = self._folder.boards.description(self._device) or NOTHING
                for part in NOTHING:
                    description[part] = earlier[part] | description[part]
            self._folder.boards.describe(self._device, self._state, description)
        self._states[self._device] = self._state

    def _note_verdict(self, update: dict[str, Any]) -> None:
        order = self._folder.boards.order(update["id"])
        if order and order.device == self._device and order.kind == UPDATE:
            went_back = Outcome(FAILED, reason=f"the board went back, since {update['reason']}")
            ending = Outcome(DONE) if update["phase"] == "passed" else went_back
            end_order(self._folder, order.id, ending)
