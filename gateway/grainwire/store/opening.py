"""From where a user says that a store is, to the store."""

import os
from pathlib import Path

from .folder import DataFolder


def open_folder(place: str | os.PathLike[str]) -> DataFolder:
    return DataFolder(Path(place).expanduser())
