"""The live stream, as server-sent events. A reader that falls behind skips, and is told."""

import asyncio
import json
import logging
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from ...store.filter import Filter
from ...store.following import Follower
from ...store.opening import is_hub_url
from ...store.readings.sensor import Reading, Sensor
from ...store.readings.series import Feed
from ...store.storage import Storage
from .operation import API, DEVICE, OBSERVER, Json, Operation, Refusal, Workers, choice, json_text
from .readings import record

_READERS = 32
_BEHIND = 5000  # events that wait for one reader
_BATCH = 1000
_POLL_S = 0.1
_LATEST_S = 0.5
_HEARTBEAT_S = 10
_EVENTS = "text/event-stream"
_log = logging.getLogger(__name__)

Event = tuple[Sensor, bytes]


def _events(readings: list[Reading]) -> list[Event]:
    return [(one.sensor, f"data: {json_text(record(one))}\n\n".encode()) for one in readings]


class _Reader:
    def __init__(self, given: Json) -> None:
        self._device, self._observer = given["device"], given["observer"]
        self.latest_only = given["readings"] == "latest"
        self._waiting: deque[Event] = deque(maxlen=_BEHIND)
        self._skipped = 0
        self._stirred = asyncio.Event()
        self._ended = False

    def offer(self, events: list[Event], skipped: int = 0) -> None:
        self._skipped += skipped
        for sensor, text in events:
            if self._device in (None, sensor.device or "") and self._observer in (None, sensor[1]):
                self._skipped += len(self._waiting) == _BEHIND
                self._waiting.append((sensor, text))
                self._stirred.set()

    def end(self) -> None:
        self._ended = True
        self._stirred.set()

    async def events(self) -> AsyncIterator[bytes]:
        yield b"retry: 2000\n: ready\n\n"
        while not self._ended:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._stirred.wait(), _HEARTBEAT_S)
            self._stirred.clear()
            yield self._take() or b": alive\n\n"
            if self.latest_only:
                await asyncio.sleep(_LATEST_S)

    def _take(self) -> bytes:
        texts = [text for _, text in self._waiting]
        if self.latest_only:
            texts = list(
                {(sensor.key, sensor.subject): text for sensor, text in self._waiting}.values()
            )
        elif self._skipped:
            notice = json.dumps({"count": self._skipped})
            texts.insert(0, f"event: skipped\ndata: {notice}\n\n".encode())
        self._waiting.clear()
        self._skipped = 0
        return b"".join(texts)


class _Broadcast:
    """One poll of the store serves every reader, and there is none without a reader."""

    def __init__(self, place: str) -> None:
        self._workers = Workers(place, 1)
        self._readers: set[_Reader] = set()
        self._polling: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()

    async def join(self, reader: _Reader) -> None:
        """What is committed once this returns will reach the reader."""
        feed = await self._workers.run(lambda storage: storage.feed())
        if len(self._readers) >= _READERS:
            raise Refusal(503, f"the stream has its {_READERS} readers already")
        async with self._turn:  # a poll under way may be taking only the latest readings
            self._readers.add(reader)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll(feed))

    def leave(self, reader: _Reader) -> None:
        self._readers.discard(reader)

    async def _poll(self, feed: Feed) -> None:
        def fresh(_storage: Storage) -> list[Event]:
            return _events(feed.poll(_BATCH, last_only=latest_only))

        try:
            while self._readers:
                async with self._turn:
                    latest_only = all(reader.latest_only for reader in self._readers)
                    events = await self._workers.run(fresh)
                    for reader in self._readers:
                        reader.offer(events)
                await asyncio.sleep(0 if len(events) >= _BATCH else _POLL_S)
        except Exception as error:
            _log.error("the live stream ended: %s", error)
            for reader in self._readers:
                reader.end()


class _LiveBroadcast:
    """The same before the commit, with one follower for every reader."""

    def __init__(self, place: str) -> None:
        self._place = place
        self._readers: set[_Reader] = set()
        self._following: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()

    async def join(self, reader: _Reader) -> None:
        if is_hub_url(self._place):
            raise Refusal(400, "a hub has readings only after their commit: leave out live")
        async with self._turn:
            if len(self._readers) >= _READERS:
                raise Refusal(503, f"the live stream has its {_READERS} readers already")
            if self._following is None or self._following.done():
                follower = await asyncio.to_thread(Follower, self._place, Filter(), live=True)
                self._following = asyncio.create_task(self._follow(follower))
            self._readers.add(reader)

    def leave(self, reader: _Reader) -> None:
        self._readers.discard(reader)
        if self._following and not self._readers:
            self._following.cancel()
            self._following = None

    async def _follow(self, follower: Follower) -> None:
        try:
            async with follower:
                while True:
                    await follower.arrival()
                    skipped, readings = follower.take(0, _BATCH)
                    events = _events(readings)
                    for reader in self._readers:
                        reader.offer(events, skipped)
                    await asyncio.sleep(0)
        except Exception as error:
            _log.error("the live stream ended: %s", error)
            for reader in self._readers:
                reader.end()


class _Stream(StreamingResponse):
    def __init__(self, broadcast: _Broadcast | _LiveBroadcast, reader: _Reader) -> None:
        headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
        super().__init__(reader.events(), 200, headers, _EVENTS)
        self._broadcast, self._reader = broadcast, reader

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Until either side ends. Starlette's own would load 1 MB of AnyIO."""
        sending = asyncio.create_task(self.stream_response(send))
        listening = asyncio.create_task(self.listen_for_disconnect(receive))
        try:
            ended, _ = await asyncio.wait([sending, listening], return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                task.result()
        finally:
            sending.cancel()
            listening.cancel()
            self._broadcast.leave(self._reader)


def operation(place: str) -> Operation:
    committed, live = _Broadcast(place), _LiveBroadcast(place)

    async def stream(request: Request, given: Json) -> Response:
        if request.method == "HEAD":
            return Response(media_type=_EVENTS)
        broadcast = live if given["live"] in ("true", "1") else committed
        await broadcast.join(reader := _Reader(given))
        return _Stream(broadcast, reader)

    which = "Every one, or each sensor's latest twice a second"
    sooner = "Whether readings come as soon as they are verified, before their commit"
    return Operation(
        "streamReadings",
        f"{API}/stream",
        "Readings as they are committed, a Reading in each event's data."
        " An event named skipped counts those that a slow reader missed",
        None,
        _EVENTS,
        (
            DEVICE,
            OBSERVER,
            choice("readings", which, "all", "latest"),
            choice("live", sooner, "false", "true", "0", "1"),
        ),
        streams=stream,
    )
