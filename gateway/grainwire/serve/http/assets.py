"""The page's files, and uPlot's from the package that carries them."""

import hashlib
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_PAGE = Path(__file__).parents[1] / "page"
# Not from `mimetypes`, which on Windows repeats whatever the registry says.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}


def routes() -> list[Route]:
    """A route a file, so that no request ever becomes a path."""
    files = [path for path in _PAGE.iterdir() if path.suffix in _TYPES]
    uplot = find_spec("uplot")  # importing it would load numpy and IPython
    if uplot and uplot.origin:
        static = Path(uplot.origin).with_name("static")
        files += [static / "uPlot.iife.js", static / "uPlot.min.css"]
    urls = {"/" if path.name == "index.html" else f"/page/{path.name}": path for path in files}
    return [Route(url, partial(_send, path)) for url, path in urls.items()]


async def _send(path: Path, request: Request) -> Response:
    content = path.read_bytes()
    tag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
    headers = {"etag": tag, "cache-control": "no-cache"}
    if request.headers.get("if-none-match") == tag:
        return Response(None, 304, headers)
    return Response(content, 200, headers, _TYPES[path.suffix])
