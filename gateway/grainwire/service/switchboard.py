"""The gateway's thread for talking back to boards, and its side of `ordering`."""

import base64
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

import msgpack

from ..downlink.dispatcher import Dispatcher
from ..downlink.updates import Parcel
from ..ingest.reception import Reception
from ..links import host
from ..oms.errors import GrainwireError
from ..store.sqlite.folder import DataFolder
from .control import Answer, HasHungUp

_TICK_S = 0.1

_log = logging.getLogger(__name__)
_T = TypeVar("_T")


class Switchboard:
    def __init__(self, folder: DataFolder, reception: Reception) -> None:
        """Nothing else may use `folder`'s connection."""
        self._dispatcher = Dispatcher(folder, reception, lambda: host.now().mono_ms)
        self._errands: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="orders", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._dispatcher.stirred.set()
        self._thread.join()

    def progress(self) -> dict[str, int]:
        """Of each update that is on its way, in per cent."""
        return {one.order_id: one.percent_sent for one in self._dispatcher.deliveries()}

    @contextmanager
    def answer(self, request: Answer, has_hung_up: HasHungUp) -> Iterator[Answer]:
        with ExitStack() as held:
            try:
                answer = {"answer": self._obey(request, held, has_hung_up)}
            except GrainwireError as error:
                answer = {"error": str(error)}
            yield answer

    def _obey(self, request: Answer, held: ExitStack, has_hung_up: HasHungUp) -> Any:
        dispatcher, given = self._dispatcher, request["given"]
        if request["order"] == "call":
            told = self._in_turn(lambda: dispatcher.call(*given))
            held.callback(self._errands.put, (told.cancel, Future()))
            return self._result(told, has_hung_up)
        if request["order"] == "survey":
            return self._result(self._in_turn(lambda: dispatcher.survey(*given)))
        name, packed, *rest = given
        parcel = Parcel(*msgpack.unpackb(base64.b64decode(packed)))
        delivery = self._in_turn(lambda: dispatcher.update(name, parcel, *rest))
        held.callback(setattr, delivery, "is_withdrawn", True)
        return delivery.order_id

    def _in_turn(self, errand: Callable[[], _T]) -> _T:
        done: Future[_T] = Future()
        self._errands.put((errand, done))
        self._dispatcher.stirred.set()
        return self._result(done)

    def _result(self, future: "Future[_T]", has_hung_up: HasHungUp = lambda: False) -> _T:
        while not wait([future], _TICK_S).done:
            if self._stopping or has_hung_up():
                raise ConnectionAbortedError
        return future.result()

    def _run(self) -> None:
        while not self._stopping:
            self._dispatcher.stirred.wait(_TICK_S)
            self._dispatcher.stirred.clear()
            while not self._errands.empty():
                errand, done = self._errands.get()
                try:
                    done.set_result(errand())
                except Exception as error:  # it is raised where the errand came from
                    done.set_exception(error)
            try:
                self._dispatcher.tick()
            except Exception:
                _log.exception("talking back to the boards failed")
