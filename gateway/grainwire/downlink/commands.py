"""Running one command on a board: at most once, and never after its deadline."""

from concurrent.futures import Future
from typing import Any

from .jobs import Answer, Job, Rank, RefusedError, Request, Steps, as_request, parsed
from .messages import Kind, Status
from .records import DONE, FAILED, NOT_DELIVERED, UNKNOWN, Endings, Outcome

GRACE_MS = 2000  # for the answer of a command that began just in time
_SLOWEST_CLOCK = 0.95  # a board's, to this host's


def call_request(uptime_ms: int, name: str, arguments: dict[str, Any]) -> Request:
    return as_request(Kind.CALL, [uptime_ms, name, arguments])


class Command(Job):
    rank = Rank.COMMAND

    def __init__(
        self,
        endings: Endings,
        order_id: str,
        name: str,
        arguments: dict[str, Any],
        deadline_ms: int,
        told: "Future[Outcome]",
    ) -> None:
        self._endings = endings
        self._order_id = order_id
        self._call = (name, arguments)
        self._deadline_ms = deadline_ms
        self._told = told  # cancelled if the caller goes away
        self._has_ended = False
        self._request: Request | None = None

    def steps(self) -> Steps[None]:
        if self._may_have_run():
            self._end(Outcome(UNKNOWN, reason="the board started again before it answered"))
            return
        # The board had run for at least as long as it says by the time its greeting is here. So
        # its deadline is no later than ours, however long anything is held up.
        greeting = yield Request(None)
        left_ms = int((self._deadline_ms - greeting.now_ms) * _SLOWEST_CLOCK)
        self._request = call_request(greeting.frame.uptime_ms + left_ms, *self._call)
        self._end(_outcome((yield self._request)))

    def is_wanted(self, now_ms: int) -> bool:
        """One that was sent asks on after its deadline: the board can still say how it went."""
        if self._told.cancelled() and not self._may_have_run():
            self._end(Outcome(NOT_DELIVERED, reason="whoever asked stopped waiting"))
            return False
        if now_ms < self._deadline_ms + GRACE_MS * self._may_have_run():
            return True
        if not self._may_have_run():
            self._end(Outcome(NOT_DELIVERED, reason="the board did not answer in time"))
        elif not self._has_ended:
            self._end(Outcome(UNKNOWN, reason="it was sent, and the board has not answered"))
        return self._may_have_run()

    def _may_have_run(self) -> bool:
        return self._request is not None and self._request.is_sent

    def _end(self, ending: Outcome) -> None:
        self._has_ended = True
        ending = self._endings.add(self._order_id, ending)
        if not self._told.done():
            self._told.set_result(ending)


def _outcome(answer: Answer) -> Outcome:
    if answer.status == Status.DONE:
        try:
            return Outcome(DONE, parsed(answer.data))
        except RefusedError:  # it was cut short, or JSON has no word for it
            return Outcome(DONE, answer.text)
    if answer.status == Status.FAILED:
        return Outcome(FAILED, reason=answer.text)
    late = answer.status == Status.LATE
    return Outcome(NOT_DELIVERED, reason="it reached the board too late" if late else answer.text)
