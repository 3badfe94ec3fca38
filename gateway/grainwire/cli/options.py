"""What several commands read from their options and the environment."""

import getpass
import os
import sys
from argparse import Namespace
from pathlib import Path

from ..oms.errors import GrainwireError
from ..store.database import Database
from ..store.folder import DATABASE_NAME, DataFolder


def data_path(options: Namespace) -> Path:
    if given := options.data or os.environ.get("GRAINWIRE_DATA"):
        return Path(given).expanduser()
    from platformdirs import user_data_path

    return user_data_path("grainwire", appauthor=False)


def existing_folder(options: Namespace) -> DataFolder:
    """For commands that make no store. One that is absent reads as empty, and a note says so."""
    path = data_path(options)
    if path.is_file() or (path / DATABASE_NAME).exists():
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
