"""Waiting for a board that has just been flashed, with a gateway of our own if none runs."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from ..links.address import parse_broker
from ..oms.errors import GrainwireError
from ..service.control import live_state
from ..service.gateway import Settings, in_background
from ..store.devices import Boot, Device
from ..store.sqlite.folder import DataFolder


class Progress:
    """What a device has done since this was made."""

    def __init__(self, folder: DataFolder, device: Device) -> None:
        self.folder = folder
        self.device = device
        self._first_row = folder.boots.last_row() + 1

    def new_boots(self) -> list[Boot]:
        """An earlier boot's late readings say nothing of whether the board works now."""
        boots = self.folder.boots.in_rows(self._first_row, self.folder.boots.last_row())
        return [boot for boot in boots if boot.device == self.device.id]


class _Printed(logging.Handler):
    """Collects what our own gateway logs of the board's prints."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text += record.getMessage().partition(" prints: ")[2] + "\n"


def wait_for_reading(
    progress: Progress, port: str | None, printed: Callable[[], str], seconds: int
) -> None:
    folder, device = progress.folder, progress.device
    log = _Printed()
    with ExitStack() as stack:
        gateway = live_state(folder.path)
        if gateway is None:
            logger = logging.getLogger("grainwire")
            logger.setLevel(logging.INFO)
            logger.addHandler(log)
            stack.callback(logger.removeHandler, log)
            _start_gateway(stack, Settings(folder.path), device.link or "", port)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(0.1)
            log.text += printed()
            boots = progress.new_boots()
            if any(boot.stored and boot.uptime_ms is not None for boot in boots):
                return
            if any(boot.quarantined for boot in boots):
                *_, (_, held) = folder.quarantine.entries(device.id)
                raise GrainwireError(f"its reading was refused: {held.code}: {held.reason}")
    lines = [line.strip() for line in log.text.splitlines() if line.strip()]
    errors = [line for line in lines if "Error" in line or line.startswith("grainlet:")]
    if errors:
        advice = f"the board printed {errors[-1]!r}"
    elif progress.new_boots():
        advice = "the board reaches the gateway, but its program has recorded nothing"
    elif gateway:
        links = "; ".join(gateway["links"])
        advice = f"see the gateway's log, and that {device.link} leads to it ({links})"
    else:
        advice = f"check that the program calls node.poll(), and the link {device.link}"
    raise GrainwireError(f"none came in {seconds} s; {advice}")


def _start_gateway(stack: ExitStack, settings: Settings, link: str, port: str | None) -> None:
    if not link.startswith("mqtt"):
        stack.enter_context(in_background(replace(settings, serial=[port] if port else [])))
        return
    url = parse_broker(link)
    if url.secure:
        embedded = replace(settings, listen_tls=url.endpoint)
    else:
        embedded = replace(settings, listen=url.endpoint)
    try:
        stack.enter_context(in_background(embedded))
    except GrainwireError:  # another host's address, or a broker is there already
        stack.enter_context(in_background(replace(settings, broker=url)))
