"""What several commands read from their options and the environment."""

import getpass
import os
import sys
from argparse import Namespace
from pathlib import Path

from ..oms.errors import GrainwireError
from ..oms.fields import standard_type
from ..store.database import Database
from ..store.filter import Filter
from ..store.folder import DataFolder, locate
from ..store.opening import is_hub_url, open_hub
from ..store.times import parse_time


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
    place = data_place(options)
    return isinstance(place, str) or locate(place)[0].exists()


def required_folder(options: Namespace) -> DataFolder:
    place = data_place(options)
    if isinstance(place, str):
        return open_hub(place, create=False)
    if not has_store(options):
        raise GrainwireError(f"there is no store in {place}")
    return DataFolder(place)


def local_folder(options: Namespace) -> DataFolder:
    """As `existing_folder`, for commands that a hub cannot serve."""
    data_path(options)
    return existing_folder(options)


def filter_of(options: Namespace) -> Filter:
    grain_type = standard_type(options.type or "")
    return Filter(
        options.device,
        options.observer,
        None if grain_type else options.type,
        None if options.since is None else parse_time(options.since),
        None if options.until is None else parse_time(options.until),
        type=grain_type,
        namespace=options.namespace,
    )


def existing_folder(options: Namespace) -> DataFolder:
    """For commands that make no store. One that is absent reads as empty, and a note says so."""
    if has_store(options):
        return required_folder(options)
    path = data_path(options)
    print(f"note: there is no store in {path} yet", file=sys.stderr)
    return DataFolder(path, database=Database(":memory:", 0))


def secret(what: str, variable: str, file: Path | None = None) -> str:
    """From a file, the environment or the keyboard, but never the command line."""
    if file:
        data = file.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        return text.strip("\r\n")
    if variable in os.environ:
        return os.environ[variable]
    if not sys.stdin.isatty():
        raise GrainwireError(f"{what} is needed: put it in {variable}")
    return getpass.getpass(f"Enter {what}: ")


def broker_password(options: Namespace, user: str | None) -> str | None:
    if user is None:
        if options.broker_password_file:
            raise GrainwireError("a broker password needs a user: write mqtt://USER@HOST:PORT")
        return None
    what = f"the broker's password for {user}"
    return secret(what, "GRAINWIRE_BROKER_PASSWORD", options.broker_password_file)
