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
from .times import parse_time


def data_path(options: Namespace) -> Path:
    if given := options.data or os.environ.get("GRAINWIRE_DATA"):
        return Path(given).expanduser()
    from platformdirs import user_data_path

    return user_data_path("grainwire", appauthor=False)


def has_store(options: Namespace) -> bool:
    return locate(data_path(options))[0].exists()


def required_folder(options: Namespace) -> DataFolder:
    if not has_store(options):
        raise GrainwireError(f"there is no store in {data_path(options)}")
    return DataFolder(data_path(options))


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
    path = data_path(options)
    if has_store(options):
        return DataFolder(path)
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
