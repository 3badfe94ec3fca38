"""What a checked file holds, kept on disk until it is stored, so that it is parsed only once."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..oms.grain import Grain
from ..store.sqlite.shelf import Shelf
from .exported import Run
from .records import Deletion, ManifestEntry
from .turns import READINGS_A_COMMIT


class Successor(NamedTuple):
    """A grain that supersedes the one that it derives from."""

    grain: Grain


Change = Grain | Successor | ManifestEntry | Deletion


class Staging:
    def __init__(self) -> None:
        self._changes = Shelf[list[Any]]()
        self._runs = Shelf[Run]()

    def close(self) -> None:
        self._changes.close()
        self._runs.close()

    def add_changes(self, changes: list[Change]) -> None:
        """A plain tuple is pickled several times as quickly as a `Grain`."""
        self._changes.add([("", [tuple(one) if type(one) is Grain else one for one in changes])])

    def add_runs(self, runs: list[Run]) -> None:
        self._runs.add((f"{r.stamp.device} {r.stamp.boot} {r.sample.hex()}", r) for r in runs)

    def changes(self) -> Iterator[list[Change]]:
        """In the order and the parts in which they were added."""
        for part in self._changes:
            yield [Grain._make(one) if type(one) is tuple else one for one in part]

    def runs(self) -> Iterator[Run]:
        """Boot by boot. Each sensor's are joined, however the file had mixed them with others."""
        whole = None
        for run in self._runs:
            is_alike = whole and (whole.sample, whole.stamp) == (run.sample, run.stamp)
            if whole and is_alike and len(whole.segment) < READINGS_A_COMMIT:
                whole.extend(run)
                continue
            if whole:
                yield whole
            whole = run
        if whole:
            yield whole
