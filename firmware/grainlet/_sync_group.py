"""One capture by several sensors."""

from ._pack import checked_text


class SyncGroup:
    """A name shared by readings that several sensors take together."""

    def __init__(self, prefix: str) -> None:
        self.set(prefix)
        self.next()

    def set(self, name: str) -> None:
        """Name the next readings outright."""
        text = checked_text("a sync group", name)
        if len(text) > 37:
            raise ValueError("a sync group's name has at most 37 bytes")
        self._name = text
        self._number = 0

    def next(self) -> None:
        """Go on to the name `PREFIX-N`.

        N counts from 1 at each start. This allocates nothing.
        """
        self._number += 1
