"""When to prompt a board, so as to time round trips: in rounds, often at first and then seldom."""

from random import Random

_ROUND = 16  # prompts. The quickest of so many is near the link's least delay
_SHORT_ROUND = 4  # where the bound is tight already, or the board polls too seldom to tighten it
_TIGHT_MS = 2.5
_PAUSE_MS = (5, 55)  # at random, so that prompts meet every phase of the board's polls
_FIRST_REST_MS, _LONGEST_REST_MS = 50, 60_000  # between rounds
_SLOWING, _SLOWING_IF_TIGHT = 1.3, 3  # each rest is so much longer than the last
_JITTER_MS = 12  # where trips differ by more, many rounds are worth their cost
_ANSWER_MS = 1_500
_KEPT = 16
LISTENING_MS = 50  # a board that had read its link so lately was listening


class Rounds:
    """Of one boot. Times are the host's monotonic ones."""

    def __init__(self, boot: bytes, now_ms: float) -> None:
        self.due_ms = now_ms + _PAUSE_MS[0]
        self._random = Random(boot)
        self._asked: dict[bytes, float] = {}
        self._rest_ms: float = _FIRST_REST_MS
        self._left_ms = self._slowest_ms = 0.0  # the last prompt; the round's longest trip
        self._count = self._unheeded = 0
        self._awaited: bytes | None = None

    def token(self, now_ms: float) -> bytes:
        """For a prompt that leaves now. No earlier answer can have it."""
        token = int(now_ms * 1000).to_bytes(8, "big")
        self._asked[token] = now_ms
        if len(self._asked) > _KEPT:
            del self._asked[next(iter(self._asked))]
        return token

    def next_token(self, now_ms: float) -> bytes | None:
        """Once `due_ms` has come. None if the last went unanswered, which ends the round."""
        if self._awaited:
            self._rest(now_ms, _SLOWING if self._count else _SLOWING_IF_TIGHT)
            return None
        self._left_ms = now_ms
        self._awaited, self.due_ms = self.token(now_ms), now_ms + _ANSWER_MS
        return self._awaited

    def asked_ms(self, token: bytes) -> float | None:
        """Only the first time, since an answer may be played again."""
        return self._asked.pop(token, None)

    def note_answer(self, token: bytes, now_ms: float, was_listening: bool, gap_ms: float) -> None:
        if token != self._awaited:
            return
        self._awaited = None
        self._count += 1
        if was_listening:
            self._slowest_ms = max(self._slowest_ms, now_ms - self._left_ms)
        self._unheeded += not was_listening
        if self._unheeded >= _SHORT_ROUND:
            self._rest(now_ms, _SLOWING_IF_TIGHT**2)
        elif self._count >= _SHORT_ROUND and gap_ms <= _TIGHT_MS:
            self._rest(now_ms, _SLOWING_IF_TIGHT)
        elif self._count >= _ROUND:
            self._rest(
                now_ms, _SLOWING if self._slowest_ms - gap_ms > _JITTER_MS else _SLOWING_IF_TIGHT
            )
        else:
            self.due_ms = now_ms + self._random.uniform(*_PAUSE_MS)

    def _rest(self, now_ms: float, slowing: float) -> None:
        self._rest_ms = min(slowing * self._rest_ms, _LONGEST_REST_MS)
        self.due_ms = now_ms + self._rest_ms + self._random.uniform(*_PAUSE_MS)
        self._awaited, self._count, self._unheeded, self._slowest_ms = None, 0, 0, 0
