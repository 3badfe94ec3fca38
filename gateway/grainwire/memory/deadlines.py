"""A deadline on every call of a model, whoever wrote its client."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from .models.language import LLMClient, ModelError

T = TypeVar("T")

_SHUNNED_S = 300.0  # how long a model that is still on an overdue call is left alone


class Deadlines:
    """One call at a time. An overdue one cannot be stopped, so its thread is left to finish."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._overdue: tuple[threading.Thread, float] | None = None

    def call(self, function: Callable[[], T], seconds: float) -> T:
        answer = Future[T]()

        def run() -> None:
            try:
                answer.set_result(function())
            except BaseException as error:
                answer.set_exception(error)

        with self._turn:
            if (
                self._overdue
                and self._overdue[0].is_alive()
                and time.monotonic() < self._overdue[1]
            ):
                raise ModelError("it has not answered an earlier call")
            thread = threading.Thread(target=run, daemon=True)
            thread.start()
            thread.join(min(seconds, threading.TIMEOUT_MAX))
            if not answer.done():
                self._overdue = thread, time.monotonic() + _SHUNNED_S
                raise ModelError(f"no answer in {seconds:g} s")
        return answer.result()


class TimedClient:
    def __init__(self, client: LLMClient, seconds: float) -> None:
        self._client = client
        self._seconds = seconds
        self._deadlines = Deadlines()

    def summarize(self, texts: list[str]) -> str:
        return self._deadlines.call(lambda: self._client.summarize(texts), self._seconds)

    def synthesize(self, layer_texts: dict[str, list[str]]) -> str:
        return self._deadlines.call(lambda: self._client.synthesize(layer_texts), self._seconds)

    def extract_entities(self, texts: list[str]) -> list[dict[str, Any]]:
        return self._deadlines.call(lambda: self._client.extract_entities(texts), self._seconds)
