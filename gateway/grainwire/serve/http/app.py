"""The application: every operation behind the gate, and the page's files."""

import asyncio
import hashlib
import logging
import shlex
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from ...oms.errors import GrainError, GrainwireError, NotFoundError
from ...store.api import Store
from ...store.database import StoreError
from ...store.opening import is_hub_url
from ...store.storage import Storage
from . import (
    boards,
    charts,
    corrections,
    device_life,
    devices,
    grains,
    monitoring,
    posting,
    readings,
    robot,
    rows,
    stream,
)
from .gate import NEEDS_TOKEN, Gate
from .openapi import document
from .operation import JSON, Call, Operation, Refusal, Workers, as_json
from .tokens import accepts

_PAGE = Path(__file__).parents[1] / "page"
# Not from `mimetypes`, which on Windows repeats whatever the registry says.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
Endpoint = Callable[[Request], Awaitable[Response]]
MAX_BODY = 2 << 20
_BODY_S = 15
_HEAVY_THREADS = 3
_WAITING_THREADS = 16
_PROTECTED = ("ERR_INVALIDATION_DENIED", "ERR_EVIDENCE_REQUIRED")
_log = logging.getLogger(__name__)


def page_routes() -> list[Route]:
    """A route a file, so that no request ever becomes a path."""
    files = [path for path in _PAGE.iterdir() if path.suffix in _TYPES]
    urls = {"/" if path.name == "index.html" else f"/page/{path.name}": path for path in files}
    package = find_spec("youplot")  # only its copy of uPlot is used, so it is never imported
    if package and package.origin:
        vendor = Path(package.origin).with_name("vendor")
        urls["/page/uPlot.iife.js"] = vendor / "uplot.iife.min.js"
        urls["/page/uPlot.min.css"] = vendor / "uplot.min.css"
    return [Route(url, partial(_send, path)) for url, path in urls.items()]


async def _send(path: Path, request: Request) -> Response:
    content = path.read_bytes()
    tag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
    headers = {"etag": tag, "cache-control": "no-cache"}
    if request.headers.get("if-none-match") == tag:
        return Response(None, 304, headers)
    return Response(content, 200, headers, _TYPES[path.suffix])


def build_app(place: str, *, near: bool, beside_gateway: bool) -> ASGIApp:
    """`near` says that only this host can connect."""
    operations = [
        *devices.OPERATIONS,
        *boards.OPERATIONS,
        *device_life.OPERATIONS,
        *readings.OPERATIONS,
        *posting.OPERATIONS,
        rows.OPERATION,
        charts.OPERATION,
        *corrections.OPERATIONS,
        stream.operation(place),
        *grains.OPERATIONS,
        *robot.operations(place),
        *monitoring.operations(beside_gateway),
    ]
    quick, heavy = Workers(place, 1), Workers(place, _HEAVY_THREADS)
    waiting = Workers(place, _WAITING_THREADS)
    paths: dict[str, dict[str, Endpoint]] = {}
    for one in operations:
        answer = partial(_answer, one, quick if one.quick else waiting if one.waits else heavy)
        paths.setdefault(one.path, {})[one.method] = answer

    async def describe(_request: Request) -> Response:
        return as_json(document(operations))

    routes = [
        Route(path, partial(_by_method, ways), methods=[*ways]) for path, ways in paths.items()
    ]
    app = Starlette(
        routes=[*routes, Route("/openapi.json", describe), *page_routes()],
        exception_handlers={HTTPException: _no_route},
    )
    app.router.redirect_slashes = False
    data = None if is_hub_url(place) else Path(place).absolute()
    return Gate(app, near, partial(accepts, data), shlex.quote(str(data)) if data else None)


async def _by_method(ways: dict[str, Endpoint], request: Request) -> Response:
    return await ways["GET" if request.method == "HEAD" else request.method](request)


async def _no_route(_request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = f"{error.detail.lower()}: /openapi.json lists what there is"
    return Refusal(error.status_code, message).response(error.headers)


async def _answer(operation: Operation, workers: Workers, request: Request) -> Response:
    try:
        authorised = request.state.authorised
        if operation.writes and not authorised:
            raise Refusal(401, f"to write, {NEEDS_TOKEN}")
        given = operation.read([*request.path_params.items(), *request.query_params.multi_items()])
        if operation.streams:
            return await operation.streams(request, given)
        body = await _body(operation, request)
        if operation.waits and workers.is_busy:  # a command must not be held up past its deadline
            raise Refusal(503, "too many requests are waiting for boards: try again shortly")

        def work(storage: Storage) -> Response:
            assert operation.answer
            with storage.database.skips.watched() as skipped:
                timed = operation.with_times(given, storage)
                call = Call(storage, Store.over(storage), timed, *body, authorised)
                found = operation.answer(call)
            if skipped and isinstance(found, dict):
                found["skipped"] = skipped
            return found if isinstance(found, Response) else as_json(found)

        return await workers.run(work, request)
    except Exception as error:
        return _refusal(error).response()


async def _body(operation: Operation, request: Request) -> tuple[bytes, str]:
    async def read() -> bytes:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY:
                raise too_long
        return bytes(body)

    if not operation.takes:
        return b"", ""
    too_long = Refusal(413, f"a body has at most {MAX_BODY:,} bytes")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_long
    try:
        body = await asyncio.wait_for(read(), _BODY_S)
    except (asyncio.TimeoutError, ClientDisconnect):
        raise Refusal(408, f"the body did not arrive within {_BODY_S} s") from None
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if body and kind not in operation.takes:
        raise Refusal(415, f"the Content-Type must be {' or '.join(operation.takes)}")
    return body, kind or JSON


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, GrainError):
        return Refusal(409 if error.code in _PROTECTED else 400, error.reason, error.code)
    if isinstance(error, GrainwireError):
        statuses = {NotFoundError: 404, StoreError: 503}
        status = next((code for kind, code in statuses.items() if isinstance(error, kind)), 400)
        return Refusal(status, str(error))
    _log.error("a request failed", exc_info=error)
    return Refusal(500, "the server failed: its log says why")
