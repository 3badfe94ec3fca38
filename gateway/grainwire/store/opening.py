"""From where a user says that a store is, to the store."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ..oms.errors import GrainwireError
from .sqlite.folder import DataFolder
from .storage import Storage

if TYPE_CHECKING:
    from .postgres.hub import Hub

Place = str | os.PathLike[str]

# A URL that went through `Path` has lost a slash. It must not become a folder's name.
_URL = re.compile(r"\s*postgres(?:ql)?(?:\+\w+)?:/", re.IGNORECASE)


def is_hub_url(place: Place) -> bool:
    return bool(_URL.match(os.fspath(place)))


def open_storage(place: Place) -> Storage:
    return open_hub(place) if is_hub_url(place) else DataFolder(Path(place).expanduser())


def open_hub(url: Place, *, create: bool = True) -> "Hub":
    from .postgres.hub import Hub

    return Hub(os.fspath(url), create=create)


def own_folder(storage: Storage, refusal: str) -> DataFolder:
    """For what only a gateway's own store can do."""
    if not isinstance(storage, DataFolder):
        raise GrainwireError(refusal)
    return storage
