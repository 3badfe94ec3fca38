"""Between asyncio and a run, which is plain code in a thread of its own."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from ..oms.errors import GrainwireError
from .interruption import POLL_S, Cause, Effect, Interruption

_T = TypeVar("_T")
CANCELLED = Cause("its task was cancelled", Effect.PAUSE)
CTRL_C = Cause("Ctrl-C was pressed", Effect.PAUSE)


def is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def in_thread(work: Callable[[], _T]) -> _T:
    """A cancel interrupts the work, and is raised once that has stopped."""
    interruption = Interruption(loop=asyncio.get_running_loop())
    outcome: Future[_T] = Future()

    def do() -> None:
        try:
            with interruption.entered(follows=False):  # a cancel comes by way of the task
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[do], name="mission", daemon=False).start()
    ended = asyncio.wrap_future(outcome)
    ended.add_done_callback(asyncio.Future.exception)  # or asyncio logs what a cancel left unread
    try:
        await asyncio.wait([ended])
    except asyncio.CancelledError:
        interruption.interrupt(CANCELLED)
        await asyncio.wait([ended])
        raise
    return outcome.result()


@cache
def _own_loop() -> asyncio.AbstractEventLoop:
    """For programs that have none. It lasts, so that steps can share a connection."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="async steps", daemon=True).start()
    return loop


def on_loop(awaitable: Awaitable[_T], interruption: Interruption) -> _T:
    """Await it in the loop of whoever awaits the run. An interruption cancels it."""
    loop = interruption.loop or _own_loop()
    outcome: Future[_T] = Future()
    tasks: list[asyncio.Task[None]] = []
    is_over = threading.Event()

    async def do() -> None:
        try:
            outcome.set_result(await awaitable)
        except BaseException as error:  # even an exit belongs to the run, and not to the loop
            outcome.set_exception(error)

    def end(_: object) -> None:
        if not outcome.done():  # it was cancelled before it began
            if inspect.iscoroutine(awaitable):
                awaitable.close()
            outcome.set_exception(asyncio.CancelledError())
        is_over.set()

    def begin() -> None:
        if not is_over.is_set():
            tasks.append(loop.create_task(do()))
            tasks[0].add_done_callback(end)

    def cancel(cause: Cause) -> None:
        if not tasks:
            end(None)
        elif not interruption.was_told and tasks[0].cancel(cause.reason):
            interruption.was_told = True

    def soon(*call: Any) -> None:
        with suppress(RuntimeError):  # the loop is closed
            loop.call_soon_threadsafe(*call)

    def until_it_ends() -> None:
        while not is_over.wait(POLL_S):
            if loop.is_closed() or not (loop.is_running() or threading.main_thread().is_alive()):
                raise asyncio.CancelledError

    with interruption.listening(lambda cause: soon(cancel, cause)):
        try:
            soon(begin)
            until_it_ends()
        except (KeyboardInterrupt, SystemExit) as error:
            interruption.interrupt(cause_of(error))
            until_it_ends()
            raise
    return outcome.result()


def cause_of(error: BaseException) -> Cause:
    if isinstance(error, SystemExit):
        return Cause("the program exited", Effect.PAUSE)
    return CTRL_C if isinstance(error, KeyboardInterrupt) else CANCELLED


class Pending(Coroutine[Any, Any, Any]):
    """What a `Step` gives an `async def`. A forgotten `await` must not pass for a verdict."""

    def __init__(self, name: str, coroutine: Coroutine[Any, Any, Any]) -> None:
        self.mistake = GrainwireError(f"in an async step, write `await step.{name}(...)`")
        self.has_begun = False
        self._coroutine = coroutine

    def __bool__(self) -> bool:
        raise self.mistake

    def __await__(self) -> Generator[Any, None, Any]:
        self.has_begun = True
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        self.has_begun = True
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        self.has_begun = True
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()
