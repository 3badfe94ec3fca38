"""What reads pass over because it is damaged."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ..oms.errors import GrainwireError

# What making sense of damaged bytes may raise.
UNREADABLE = (
    *(GrainwireError, ValueError, TypeError, LookupError),
    *(ArithmeticError, AttributeError, RecursionError),
)
REPAIR = "`grainwire repair` saves the rest"
_TOLD = 10  # so many are logged, for each connection
_LISTED = 100

_log = logging.getLogger(__name__)


class Skips:
    """A read goes on past damage, and notes here what it left out."""

    def __init__(self) -> None:
        self._told: set[str] = set()
        self._watchers: list[list[str]] = []

    def add(self, what: str, advice: str = f"the store is damaged, and {REPAIR}") -> None:
        for found in self._watchers:
            if what not in found and len(found) < _LISTED:
                found.append(what)
        if what not in self._told and len(self._told) <= _TOLD:
            self._told.add(what)
            shown = what if len(self._told) <= _TOLD else "more"
            _log.warning("skipped %s: %s", shown, advice)

    @contextmanager
    def watched(self) -> Iterator[list[str]]:
        """Yields a list of what is skipped within the block."""
        found: list[str] = []
        self._watchers.append(found)
        try:
            yield found
        finally:
            self._watchers = [other for other in self._watchers if other is not found]
