"""The one way to stop work that is under way: `Interruption.interrupt`, with a cause.

Each call that may take long (a run, a try of a step, a wait) lies in an `Interruption`, and those
nest. The work is told by `asyncio.CancelledError`, in plain functions too, since `except Exception`
must not swallow it. It is told once, so it can still command and wait as it cleans up.
"""

import threading
from asyncio import AbstractEventLoop, CancelledError
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import NamedTuple

POLL_S = 0.05  # how soon work learns of what another process has stored


class Effect(IntEnum):
    """A graver one replaces a lighter. Under the first two, a step that ends untold is done."""

    PAUSE = 0  # the run can be resumed, and the step is then called again
    GIVE_UP = 1  # the run fails, with no retry, and so does its goal
    FAULT = 2  # the same, and the step fails whatever it returns


class Cause(NamedTuple):
    reason: str
    effect: Effect
    evidence: tuple[str, ...] = ()  # addresses, which the step's record cites


Look = Callable[[], Cause | None]
_current: ContextVar["Interruption | None"] = ContextVar("interruption", default=None)


class Interruption:
    """`look` finds a cause that nobody will bring, such as a change in the store."""

    def __init__(
        self,
        look: Look = lambda: None,
        loop: AbstractEventLoop | None = None,
        outer: "Interruption | None" = None,
    ) -> None:
        self.outer = outer or _current.get()
        self.loop: AbstractEventLoop | None = loop or (self.outer.loop if self.outer else None)
        self.is_in_a_step: bool = bool(self.outer and self.outer.is_in_a_step)
        self.is_rollback = False
        self.cause: Cause | None = None
        self.was_told = False
        self._look = look
        self._lock = threading.RLock()
        self._has_cause = threading.Event()
        self._listeners: list[Callable[[Cause], object]] = []
        self._followed: Interruption | None = None

    def interrupt(self, cause: Cause) -> None:
        """From any thread. It returns at once."""
        with self._lock:
            earlier = self.cause
            if earlier is None or cause.effect > earlier.effect:
                self.cause = cause
            if earlier is None:
                self._has_cause.set()
                for listener in self._listeners:
                    listener(cause)

    def poll(self) -> Cause | None:
        if self._followed:
            self._followed.poll()
        if cause := self._look():
            self.interrupt(cause)
        return self.cause

    def check(self) -> None:
        if cause := self.poll():
            self.was_told = True
            raise CancelledError(cause.reason)

    def sleep(self, seconds: float) -> None:
        self._has_cause.wait(seconds)
        self.check()

    def given_up(self) -> Cause | None:
        """Why it, or what it lies in, will not be resumed."""
        if self.cause and self.cause.effect > Effect.PAUSE:
            return self.cause
        return self.outer.given_up() if self.outer else None

    def lies_in_a_rollback(self) -> bool:
        return self.is_rollback or bool(self.outer and self.outer.lies_in_a_rollback())

    @contextmanager
    def listening(self, listener: Callable[[Cause], object]) -> Iterator[None]:
        """The listener is called at most once, in the thread that interrupts, and must be quick."""
        with self._lock:
            self._listeners.append(listener)
            if self.cause:
                listener(self.cause)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(listener)

    @contextmanager
    def entered(self, *, follows: bool = True) -> Iterator["Interruption"]:
        """It pauses when the outer one is interrupted, unless that is cleaning up already."""
        with ExitStack() as held:
            held.callback(_current.reset, _current.set(self))
            if follows and self.outer and not self.outer.was_told:
                self._followed = self.outer
                held.enter_context(self.outer.listening(self._pause))
            try:
                yield self
            except CancelledError:
                if self._followed and self._followed.cause:
                    self._followed.was_told = True
                raise

    def _pause(self, cause: Cause) -> None:
        """A breach that stops an outer step too is the very reason for a rollback."""
        above = self.outer and self.outer.given_up()
        if not (self.is_rollback and above and above.effect == Effect.FAULT):
            self.interrupt(Cause(cause.reason, Effect.PAUSE))

    @contextmanager
    def watched(self) -> Iterator[None]:
        """A thread polls, for work that does not."""
        is_over = threading.Event()

        def watch() -> None:
            while not is_over.wait(POLL_S) and not self.poll():
                pass

        thread = threading.Thread(target=watch, name="step watcher", daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()


def current() -> Interruption:
    """Outside any, one that nobody interrupts."""
    return _current.get() or Interruption()
