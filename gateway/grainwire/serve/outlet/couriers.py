"""Taking alerts' reports to a webhook or, through Apprise, to a phone.

A webhook is tried again when it is unreachable, or answers 5xx, 408 or 429. A redirect is not
followed. `user:password@` in its URL becomes basic authentication.
"""

import json
import logging
import queue
import threading
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from ...exchange.rows import library
from ...oms.errors import GrainwireError
from ...times import now_ms
from .alert_history import Report
from .posting import Target

_WAITS_S = (1, 2, 5, 15, 60, 120, 300, 600)
_MAX_WAITING = 1000
_LATE_MS = 60_000  # a phone shows when a message came, so an older one says its own time
_log = logging.getLogger(__name__)


class Failure(NamedTuple):
    reason: str
    may_pass: bool


class Recipient(Protocol):
    name: str  # for the log, so with no secret

    def take(self, report: Report) -> Failure | None: ...


class Webhook:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._target = Target(url, {"Content-Type": "application/json", **headers})
        self.name = f"the webhook at {self._target.host}"

    def take(self, report: Report) -> Failure | None:
        status, said = self._target.post(json.dumps(report).encode())
        if status is None:
            return Failure(said, True)
        may_pass = status >= 500 or status in (408, 429)
        return None if status < 300 else Failure(f"status {status}", may_pass)


class Notifier:
    """One of Apprise's services, such as ntfy, Telegram or e-mail."""

    def __init__(self, url: str) -> None:
        logging.getLogger("apprise").propagate = False  # its messages quote tokens
        self._apprise = library("apprise", "notify").Apprise()
        if not self._apprise.add(url):
            raise GrainwireError(
                "Apprise cannot use its notify URL: `apprise --details` lists the forms,"
                " such as ntfys://ntfy.sh/TOPIC"
            )
        self.name = str(self._apprise[0].service_name)

    def take(self, report: Report) -> Failure | None:
        text = report["text"]
        if now_ms() - report["time_ms"] > _LATE_MS:
            text += f" (at {report['time']})"
        level = "warning" if report["firing"] else "success"
        if self._apprise.notify(text, report["alert"], level, body_format="text"):
            return None
        return Failure("Apprise could not send it, and `apprise -vv -b test URL` says why", True)


class Courier:
    """Delivers to one recipient, in order, from a thread of its own."""

    def __init__(self, recipient: Recipient) -> None:
        self._recipient = recipient
        self._waiting: queue.Queue[Report | None] = queue.Queue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, report: Report) -> None:
        if self._waiting.qsize() < _MAX_WAITING:
            self._waiting.put(report)
        else:
            _log.error("%s is %d reports behind", self._recipient.name, _MAX_WAITING)

    def stop(self) -> None:
        self._stopping.set()
        self._waiting.put(None)
        self._thread.join(1)

    def _run(self) -> None:
        name = self._recipient.name
        for report in iter(self._waiting.get, None):
            for wait in (*_WAITS_S, None):
                if (failure := self._recipient.take(report)) is None:
                    break
                if wait is None or not failure.may_pass:
                    _log.error("%s did not take a report: %s", name, failure.reason)
                    break
                _log.warning("%s: %s; trying again", name, failure.reason)
                if self._stopping.wait(wait):
                    return
