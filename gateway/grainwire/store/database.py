"""What the store asks of any database: transactions, a few settings, and a version."""

import re
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from ..oms.errors import GrainwireError
from .damage import Skips

_STEP = re.compile(r"v(\d+)_\w+\.(sql|py)")


class StoreError(GrainwireError):
    """The store cannot be used just now: locked, full or unreadable."""


class DamagedError(StoreError):
    """A row or a page cannot be read, and waiting will not help."""


class FullError(StoreError):
    """The disk has no room for it."""


def is_other_trouble(error: BaseException) -> bool:
    """Such as a lock or a full disk, which says nothing of damage."""
    return isinstance(error, StoreError) and not isinstance(error, DamagedError)


class Database(Protocol):
    path: str  # for messages, so never with a password
    skips: Skips

    def transaction(self) -> AbstractContextManager[None]:
        """All of it is on the disk when the block ends, or none of it is.

        It fails if a newer grainwire has upgraded the store. An inner one is part of the outer.
        """

    def urgently(self) -> AbstractContextManager[None]:
        """For what makes room or takes a right away: its transactions may use the reserve."""
        return nullcontext()

    def snapshot(self) -> AbstractContextManager[None]:
        """Reads in the block see one state of the store, and hold up no writer."""

    def savepoint(self) -> AbstractContextManager[None]:
        """Inside a transaction: a block that raises `GrainError` is undone, and the rest stands."""

    def setting(self, name: str) -> Any: ...

    def set(self, name: str, value: object) -> None: ...

    def run_script(self, script: str) -> None: ...

    def close(self) -> None: ...


def migration_steps(folder: Path) -> list[Path]:
    """The file `vN_name` takes a store to version N. Once released, it never changes."""
    numbered = {int(found[1]): p for p in folder.iterdir() if (found := _STEP.fullmatch(p.name))}
    return [numbered[number] for number in range(1, len(numbered) + 1)]


def run_step(database: Database, step: Path) -> None:
    """A step is a script of SQL, or Python with a function `upgrade(database)`."""
    if step.suffix == ".sql":
        database.run_script(step.read_text("utf-8"))
    else:
        import_module(f".{step.parent.parent.name}.migrations.{step.stem}", __package__).upgrade(
            database
        )
