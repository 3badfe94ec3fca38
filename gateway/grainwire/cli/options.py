"""What several commands read from their options and the environment."""

import getpass
import os
import re
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from functools import partial
from pathlib import Path
from typing import Any

from ..oms.errors import GrainwireError, brief
from ..oms.fields import standard_type
from ..store.filter import BY_OWN_NAME, Filter
from ..store.opening import is_hub_url, open_hub
from ..store.settings import YEAR_MS
from ..store.sqlite.folder import DATABASE_NAME, DataFolder, locate
from ..store.storage import Storage
from ..times import duration_ms, parse_time
from .decoding import decoded_apart
from .parser import option, switch

_LONGEST_AGE_MS = 10**6 * YEAR_MS
_EXACT = [name for name in BY_OWN_NAME if name != "observer_type"]  # --type stands for that too
AS_JSON = switch("--json", "print JSON")
AS_JSON_LINES = switch("--json", "print a line of JSON for each result")
FORMAT = option(
    "--format", "how to print (default: table)", choices=["table", "jsonl", "csv"], default="table"
)
RAW = switch("--raw", "give the values as they were read, with no correction")
NAME = option("name NAME")
FILE = option("file FILE", type=Path)
BROKER_PASSWORD = option(
    "--broker-password-file FILE",
    "holds your broker's password (default: GRAINWIRE_BROKER_PASSWORD, else it is asked for)",
    type=Path,
)
SOURCE = (
    option("--device NAME", "only from this device"),
    option("--observer ID", "only from this sensor"),
)
FILTERS = (
    *SOURCE,
    option("--type", "a grain type, such as observation, or a sensor type, such as temperature"),
    option(
        "--since TIME",
        "from this time on: ISO 8601 (UTC by default), Unix time, today, or an age such as 1h30m",
    ),
    option("--until TIME", "before this time"),
    *(option(f"--{name.replace('_', '-')}", f"only with this {name}") for name in _EXACT),
)


def data_place(options: Namespace) -> str | Path:
    """A data folder, or a hub's URL, which must never be printed."""
    if given := options.data or os.environ.get("GRAINWIRE_DATA"):
        return os.fspath(given) if is_hub_url(given) else Path(given).expanduser()
    from platformdirs import user_data_path

    return user_data_path("grainwire", appauthor=False)


def data_path(options: Namespace) -> Path:
    """For commands that only a gateway's own folder can serve."""
    place = data_place(options)
    if isinstance(place, str):
        raise GrainwireError("this command works on a gateway's own data folder, not on a hub")
    return place


def has_store(options: Namespace) -> bool:
    """Or should have, by its keys."""
    place = data_place(options)
    if isinstance(place, str):
        return True
    file, keys = locate(place)
    return file.exists() or (file.name == DATABASE_NAME and (keys / "gateway.json").exists())


def required_storage(options: Namespace) -> Storage:
    place = data_place(options)
    return open_hub(place, create=False) if isinstance(place, str) else required_folder(options)


def existing_folder(options: Namespace) -> DataFolder:
    """As `existing_storage`, for commands that a hub cannot serve."""
    path = data_path(options)
    if has_store(options):
        return DataFolder(path)
    print(f"note: there is no store in {path} yet", file=sys.stderr)
    return DataFolder(path, file=":memory:")


def filter_of(options: Namespace, zone: tzinfo | None, *, dates_too: bool = False) -> Filter:
    exact: dict[str, Any] = {name: getattr(options, name, None) for name in _EXACT}
    grain_type = standard_type(options.type or "")
    parse = partial(parse_time, zone=zone, dates_too=dates_too)
    return Filter(
        options.device,
        options.observer,
        None if grain_type else options.type,
        None if options.since is None else parse(options.since),
        None if options.until is None else parse(options.until),
        type=grain_type,
        **exact,
    )


def existing_storage(options: Namespace) -> Storage:
    """For commands that make no store. One that is absent reads as empty, and a note says so."""
    return required_storage(options) if has_store(options) else existing_folder(options)


def required_folder(options: Namespace) -> DataFolder:
    """As `required_storage`, for commands that a hub cannot serve."""
    if not has_store(options):
        raise GrainwireError(f"there is no store in {data_path(options)}")
    return DataFolder(data_path(options))


@contextmanager
def tidy_if_stopped() -> Iterator[None]:
    """SIGTERM would otherwise end a job with its scratch files still there."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def age_option(text: str) -> int:
    if re.fullmatch(r"[\d. ]+m", text.strip().lower()):  # six minutes, or six months?
        raise GrainwireError(f"{brief(text)} could mean minutes or months: write min or mo")
    if not (age := duration_ms(text, YEAR_MS)) or age > _LONGEST_AGE_MS:
        raise GrainwireError(f"{brief(text)} is not an amount such as 12h, 90d, 4w or 2y")
    return age


def asked_by() -> str:
    try:
        return f"{getpass.getuser()} on the command line"
    except (KeyError, OSError):  # as in a container whose user has no name
        return f"user {os.getuid()} on the command line"


def secret(what: str, variable: str, file: Path | None = None) -> str:
    """From a file, the environment or the keyboard, but never the command line."""
    if file:
        return decoded_apart(file.read_bytes()).strip("\n")
    if variable in os.environ:
        return os.environ[variable]
    if not sys.stdin.isatty():
        raise GrainwireError(f"{what} is needed: put it in {variable}")
    return getpass.getpass(f"Enter {what}: ")


def wifi_password(network: str) -> str:
    return secret(f"the Wi-Fi password of {network}", "GRAINWIRE_WIFI_PASSWORD")


def broker_password(user: str | None, file: Path | None = None) -> str | None:
    if user is None:
        if file:
            raise GrainwireError("a broker password needs a user: write mqtt://USER@HOST:PORT")
        return None
    return secret(f"the broker's password for {user}", "GRAINWIRE_BROKER_PASSWORD", file)
