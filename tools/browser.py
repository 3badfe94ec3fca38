"""Browsers for the page's tests and its benchmark: Chromium by Playwright, and Firefox."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, sync_playwright
from websockets.sync.client import connect
from websockets.sync.connection import Connection

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
_PATIENCE_S = 60
_REPORT_POLICY = """() => addEventListener("securitypolicyviolation",
  (event) => console.error(`${event.violatedDirective} forbids ${event.blockedURI}`))"""


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextmanager
def chromium(*options: str) -> Iterator[Browser]:
    with sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=find_chromium(), args=[*_QUIET, *options])
        with closing(launched) as browser:
            yield browser


def find_firefox() -> str | None:
    return shutil.which("firefox-esr") or shutil.which("firefox")


class Firefox:
    """One tab, over WebDriver BiDi. Playwright drives only a patched Firefox of its own."""

    def __init__(self, connection: Connection) -> None:
        self.errors: list[str] = []  # of scripts, on the console, and against the security policy
        self._connection = connection
        self._numbers = count()
        self._ask("session.new", capabilities={})
        self._ask("session.subscribe", events=["log.entryAdded"])
        self._ask("script.addPreloadScript", functionDeclaration=_REPORT_POLICY)
        self._tab = self._ask("browsingContext.create", type="tab")["context"]

    def open(self, url: str) -> None:
        self._ask("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height}
        self._ask("browsingContext.setViewport", context=self._tab, viewport=size)

    def evaluate(self, expression: str) -> Any:
        """Its value, as far as JSON holds it. A promise is awaited."""
        source = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        target = {"context": self._tab}
        found = self._ask("script.evaluate", expression=source, target=target, awaitPromise=True)
        if "exceptionDetails" in found:
            raise RuntimeError(found["exceptionDetails"]["text"])
        return json.loads(found["result"]["value"])

    def _ask(self, method: str, **params: object) -> Any:
        number = next(self._numbers)
        self._connection.send(json.dumps({"id": number, "method": method, "params": params}))
        while (told := json.loads(self._connection.recv(_PATIENCE_S))).get("id") != number:
            if told["params"]["level"] == "error":
                self.errors.append(told["params"]["text"])
        if told["type"] == "error":
            raise RuntimeError(f"{method}: {told['message']}")
        return told["result"]


@contextmanager
def firefox(profile: Path) -> Iterator[Firefox]:
    options = ["--headless", "--no-remote", "--profile", str(profile), "--remote-debugging-port=0"]
    command = [find_firefox() or "firefox", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            lines = (re.search(r"ws://\S+", line) for line in process.stderr or ())
            address = next(filter(None, lines))[0]
            with connect(f"{address}/session", proxy=None, max_size=None) as connection:
                yield Firefox(connection)
        finally:
            process.kill()
