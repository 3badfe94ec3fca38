"""An operation of the API. One description both checks its requests and documents it."""

import asyncio
import difflib
import json
import re
import threading
import unicodedata
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from ...oms.errors import GrainwireError, brief
from ...store.api import Store
from ...store.database import StoreError
from ...store.opening import open_storage
from ...store.queries import typed_address
from ...store.sqlite.folder import DataFolder
from ...store.storage import Storage
from ...times import parse_time

Json = dict[str, Any]
API = "/api/v1"
JSON = "application/json"
LAST_MS = 2**32 * 1000  # a grain's header holds no later time
_MAX_TEXT = 512
Result = TypeVar("Result")
_CACHE_KB = 256  # for each thread; the system keeps the same pages for all of them
_WAITING = 64


class Refusal(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, **more: object) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.more = more

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        answer = as_json({"error": str(self), "code": self.code, **self.more}, self.status)
        answer.headers.update(headers or {})
        if self.status == 401:
            answer.headers["www-authenticate"] = "Bearer"
        if self.status == 503:
            answer.headers["retry-after"] = "1"
        return answer


def json_text(value: object) -> str:
    # With these escaped, not even a client that takes the answer for HTML finds markup in it.
    text = json.dumps(value, default=bytes.hex, separators=(",", ":"))
    return text.replace("<", "\\u003c").replace(">", "\\u003e")


def as_json(value: object, status: int = 200) -> Response:
    return Response(json_text(value), status, {"cache-control": "no-store"}, JSON)


class Parameter(NamedTuple):
    name: str
    description: str
    schema: Json
    read: Callable[[str], Any]  # raises ValueError with what it should be
    required: bool = False
    is_time: bool = False  # it stays a text until the store's time zone is known


def text(name: str, description: str, *, required: bool = False) -> Parameter:
    def read(given: str) -> str:
        if len(given) > _MAX_TEXT or "\0" in given:
            raise ValueError(f"a text of at most {_MAX_TEXT} characters, with no NUL")
        return unicodedata.normalize("NFC", given)

    schema = {"type": "string", "maxLength": _MAX_TEXT, "pattern": "^[^\\x00]*$"}
    return Parameter(name, description, schema, read, required)


def count(name: str, description: str, default: int | None, most: int, least: int = 1) -> Parameter:
    def read(given: str) -> int:
        if not (re.fullmatch(r"[0-9]{1,9}", given) and least <= int(given) <= most):
            raise ValueError(f"a whole number from {least} to {most}")
        return int(given)

    schema: Json = {"type": "integer", "minimum": least, "maximum": most}
    return Parameter(
        name, description, schema | ({} if default is None else {"default": default}), read
    )


def choice(name: str, description: str, *choices: str) -> Parameter:
    """The first choice is the default."""

    def read(given: str) -> str:
        if given not in choices:
            raise ValueError(" or ".join(choices))
        return given

    schema = {"type": "string", "enum": list(choices), "default": choices[0]}
    return Parameter(name, description, schema, read)


def moment(name: str, description: str) -> Parameter:
    forms = "ISO 8601 (UTC unless it has a zone), a Unix time, today, or an age like 10m"

    def read(given: str) -> str:
        zoned = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", given)  # a bare + is a space
        try:
            parse_time(zoned)
        except GrainwireError:
            raise ValueError(forms) from None
        return zoned

    schema = {"type": "string", "examples": ["2026-01-15T10:00:00Z", "10m"]}
    return Parameter(name, f"{description}: {forms}", schema, read, is_time=True)


def _read_address(given: str) -> str:
    if not (start := typed_address(given)):
        raise ValueError("8 to 64 hex digits")
    return start


_HEX = {"type": "string", "pattern": "^[0-9a-fA-F]{8,64}$"}
ADDRESS = Parameter("address", "A grain's address, or its start", _HEX, _read_address, True)
DEVICE = text("device", "The device's name")
OBSERVER = text("observer", "The sensor's observer_id")
SINCE = moment("since", "From this time on")
UNTIL = moment("until", "Up to but not including this time")


def from_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None


class Call(NamedTuple):
    """What an operation works with, in a thread that has the store to itself."""

    storage: Storage
    store: Store
    given: Json
    body: bytes = b""
    body_type: str = ""
    authorised: bool = False


@dataclass(frozen=True)
class Operation:
    name: str
    path: str
    summary: str
    answer: Callable[[Call], object] | None  # gives a Response, or what goes out as JSON
    returns: str  # a schema's name, or a media type
    parameters: tuple[Parameter, ...] = ()
    method: str = "GET"
    writes: bool = False
    takes: Mapping[str, Json] = field(default_factory=dict)  # a body's schemas, by media type
    also_returns: tuple[str, ...] = ()  # media types that a parameter can ask for
    quick: bool = False  # does not queue behind the heavy ones
    waits: bool = False  # for a board, so no other queues behind it
    streams: Callable[[Request, Json], Awaitable[Response]] | None = None  # in place of `answer`

    def read(self, pairs: Iterable[tuple[str, str]]) -> Json:
        """Every parameter's value. A misspelt filter is refused, or it would match everything."""
        known = {parameter.name: parameter for parameter in self.parameters}
        given: Json = {}
        for name, value in pairs:
            if name not in known:
                close = difflib.get_close_matches(name[:80], known, 1)
                hint = f"did you mean {close[0]}?" if close else f"it takes {[*known] or 'none'}"
                raise Refusal(400, f"{brief(name)} is not a parameter here: {hint}")
            if name in given:
                raise Refusal(400, f"{name} is given twice")
            try:
                given[name] = known[name].read(value)
            except ValueError as error:
                raise Refusal(400, f"{name} must be {error}, not {brief(value)}") from None
        for parameter in self.parameters:
            if parameter.required and parameter.name not in given:
                raise Refusal(400, f"{parameter.name} is required")
            given.setdefault(parameter.name, parameter.schema.get("default"))
        return given

    def with_times(self, given: Json, storage: Storage) -> Json:
        """In milliseconds. A word such as today is a day of the store's time zone."""
        times = {
            one.name: min(
                max(parse_time(given[one.name], None, storage.settings.zone()), 0), LAST_MS
            )
            for one in self.parameters
            if one.is_time and given[one.name] is not None
        }
        if times.get("since", 0) > times.get("until", LAST_MS):
            raise Refusal(400, "since is after until")
        return given | times


def keep_few_pages(storage: Storage) -> None:
    if isinstance(storage, DataFolder):
        storage.database.run(f"PRAGMA cache_size = -{_CACHE_KB}")


async def _has_gone(request: Request) -> bool:
    """As `request.is_disconnected`, which would load 1 MB of AnyIO."""
    message = asyncio.ensure_future(request.receive())
    await asyncio.sleep(0)
    is_open = message.cancel()
    return not is_open and message.result()["type"] == "http.disconnect"


class Workers:
    """Each thread keeps a connection. An answer is whole before it is sent, so a slow reader
    holds neither a thread nor a snapshot."""

    def __init__(self, place: str, threads: int) -> None:
        self._place = place
        self._pool = ThreadPoolExecutor(threads)
        self._turns = asyncio.Semaphore(threads)
        self._own = threading.local()
        self._waiting = 0

    @property
    def is_busy(self) -> bool:
        return self._turns.locked()

    async def run(
        self, work: Callable[[Storage], Result], request: Request | None = None
    ) -> Result:
        if self._waiting >= _WAITING:
            raise Refusal(503, "too many queries are waiting: try again shortly")
        self._waiting += 1
        try:
            async with self._turns:
                if request and await _has_gone(request):
                    raise Refusal(408, "the client has gone")
                return await asyncio.wrap_future(self._pool.submit(self._work, work))
        finally:
            self._waiting -= 1

    def _open(self) -> Storage:
        storage = open_storage(self._place)
        keep_few_pages(storage)
        return storage

    def _work(self, work: Callable[[Storage], Result]) -> Result:
        storage = getattr(self._own, "storage", None) or self._open()
        self._own.storage = storage
        try:
            return work(storage)
        except StoreError:  # a hub's connection may have been cut
            self._own.storage = None
            storage.close()
            raise
