"""What a user says of a file where it cannot speak for itself, and what is said back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

from ..oms.errors import GrainwireError

_NAMED = 20


@dataclass(frozen=True)
class Choices:
    """Each is the option of `import` with that name."""

    device: str | None = None
    timezone: tzinfo | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    time_column: Sequence[str] = ()
    time_format: str | None = None
    start: Sequence[str] = ()
    header_line: int | None = None
    headings: Sequence[str] = ()
    skip: Sequence[str] = ()
    text: Sequence[str] = ()
    by: Sequence[str] = ()
    missing: Sequence[str] = ()
    skip_bad: bool = False


@dataclass
class Notes:
    """What was assumed, and what was left out."""

    skip_bad: bool = False
    _texts: dict[str, None] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)
    _bad: int = 0

    def add(self, text: str) -> None:
        if text:
            self._texts[text] = None

    def count(self, what: str, more: int = 1) -> None:
        self._counts[what] += more

    def bad(self, line: int, reason: str) -> None:
        if not self.skip_bad:
            raise GrainwireError(
                f"line {line}: {reason}. Nothing was imported; --skip-bad leaves out what is bad"
            )
        self._bad += 1
        if self._bad <= _NAMED:
            self.add(f"left out at line {line}: {reason}")
        else:
            self.count("more bad rows or cells left out")

    def all(self) -> list[str]:
        return [*self._texts, *(f"{what}: {n:,}" for what, n in self._counts.items() if n)]
