"""From where a user says that a store is, to the store."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, cast

from .folder import DataFolder

if TYPE_CHECKING:
    from .hub.folder import HubFolder

Place = str | os.PathLike[str]

# A URL that went through `Path` has lost a slash. It must not become a folder's name.
_URL = re.compile(r"\s*postgres(?:ql)?(?:\+\w+)?:/", re.IGNORECASE)


def is_hub_url(place: Place) -> bool:
    return bool(_URL.match(os.fspath(place)))


def open_folder(place: Place) -> DataFolder:
    return open_hub(place) if is_hub_url(place) else DataFolder(Path(place).expanduser())


def open_hub(url: Place, *, create: bool = True) -> "HubFolder":
    from .hub.folder import HubFolder

    return HubFolder(os.fspath(url), create=create)


def as_hub(folder: DataFolder) -> "HubFolder | None":
    return cast("HubFolder", folder) if folder.is_hub else None
