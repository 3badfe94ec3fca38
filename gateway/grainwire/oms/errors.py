"""The errors that reach a user."""

from collections.abc import Iterable


class GrainwireError(Exception):
    """The base of Grainwire's errors. Its message says what to put right."""


class NotFoundError(GrainwireError, LookupError):
    """The store has no grain with that address, or nothing of that name."""


class NewerError(GrainwireError):
    """A later release stored it."""


class GrainError(GrainwireError, ValueError):
    """A grain is invalid, or protected from a change.

    `code` is the specification's name for the fault, such as ERR_SCHEMA.
    """

    address: str | None = None  # of the grain that a store protected

    def __init__(self, code: str, reason: str, cause: str | None = None) -> None:
        super().__init__(code, reason)
        self.cause = cause  # narrower than the code, where the quarantine has a remedy for it
        self.code = code
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.code}: {self.reason}"


class CommandError(GrainwireError):
    """A board's command is not known to be done.

    `outcome` is "failed", "not delivered", "unknown", or "refused" by a safety rule. `address` is
    that of the grain that records it.
    """

    def __init__(self, outcome: str, reason: str | None, address: str | None = None) -> None:
        super().__init__(outcome, reason, address)
        self.outcome = outcome
        self.reason = reason
        self.address = address

    def __str__(self) -> str:
        return f"{self.outcome}: {self.reason}"


def brief(value: object) -> str:
    """A value from outside, made short and printable for a message."""
    text = repr(value)
    return text if len(text) <= 72 else text[:69] + "..."


def printable(value: object) -> str:
    """With every character that a terminal might obey spelt out."""
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message that says that a name is unknown."""
    from difflib import get_close_matches

    by_folded = {one.casefold(): one for one in known}
    close = get_close_matches(name[:200].casefold(), by_folded, 1, 0)
    return f"; the nearest is {brief(by_folded[close[0]])}" if close else ""


class ArgumentError(GrainwireError, ValueError):
    """Its message is short, and says what to send instead."""
