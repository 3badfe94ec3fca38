"""One capture by several sensors."""

from ._pack import checked_text


class SyncGroup:
    """The name of one capture, shared by the sensors that were made with it.

    `next()` starts a new capture, named `PREFIX-N`, without allocating. `set()` names one outright.
    """

    def __init__(self, prefix: str) -> None:
        self.set(prefix)
        self.next()

    def set(self, name: str) -> None:
        text = checked_text("a sync group", name)
        if len(text) > 37:
            raise ValueError("a sync group's name has at most 37 bytes")
        self._name = text
        self._number = 0

    def next(self) -> None:
        self._number += 1
