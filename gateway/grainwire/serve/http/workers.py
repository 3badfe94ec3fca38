"""The threads that read the store, so that the event loop never waits for it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import Request

from ...store.database import StoreError
from ...store.folder import DataFolder
from ...store.opening import open_folder
from .operation import Refusal

Result = TypeVar("Result")
_WAITING = 64


class Workers:
    """Each thread keeps a connection. An answer is whole before it is sent, so a slow reader
    holds neither a thread nor a snapshot."""

    def __init__(self, place: str, threads: int) -> None:
        self._place = place
        self._pool = ThreadPoolExecutor(threads)
        self._turns = asyncio.Semaphore(threads)
        self._own = threading.local()
        self._waiting = 0

    async def run(
        self, work: Callable[[DataFolder], Result], request: Request | None = None
    ) -> Result:
        if self._waiting >= _WAITING:
            raise Refusal(503, "too many queries are waiting: try again shortly")
        self._waiting += 1
        try:
            async with self._turns:
                if request and await request.is_disconnected():
                    raise Refusal(408, "the client has gone")
                return await asyncio.wrap_future(self._pool.submit(self._work, work))
        finally:
            self._waiting -= 1

    def _work(self, work: Callable[[DataFolder], Result]) -> Result:
        folder = getattr(self._own, "folder", None) or open_folder(self._place)
        self._own.folder = folder
        try:
            return work(folder)
        except StoreError:  # a hub's connection may have been cut
            self._own.folder = None
            folder.close()
            raise
