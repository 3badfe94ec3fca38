"""Content inside a backup, so that it stays one file.

What only personal grains name is encrypted with their keys, so an erasure reaches it here too.
"""

from collections.abc import Iterator
from contextlib import suppress

from ..oms.errors import NotFoundError
from .content import chunks
from .folder import DataFolder

_TABLE = "backup_content"
_COLUMNS = "digest TEXT, key_id TEXT, part INTEGER, data BLOB, UNIQUE (digest, key_id, part)"


class _ErasedError(Exception):
    """The key of this copy has been destroyed."""


def pack(backup: DataFolder) -> None:
    database = backup.database
    owners = "SELECT DISTINCT key_id FROM links JOIN grains ON id = grain WHERE target = ?"
    for digest in backup.content.digests():
        keys = {key for (key,) in database.all(owners, (bytes.fromhex(digest),))}
        for key_id in [None] if None in keys else keys:
            with (
                suppress(NotFoundError),  # its grain was removed meanwhile
                backup.content.open(digest) as file,
                database.transaction(),
            ):
                database.run(f"CREATE TABLE IF NOT EXISTS {_TABLE} ({_COLUMNS})")
                database.run(f"INSERT INTO {_TABLE} VALUES (?, ?, 0, NULL)", (digest, key_id))
                for part, chunk in enumerate(chunks(file), 1):
                    data = backup.vault.seal(key_id, chunk) if key_id else chunk
                    sql = f"INSERT INTO {_TABLE} VALUES (?, ?, ?, ?)"
                    database.run(sql, (digest, key_id, part, data))


def unpack(copy: DataFolder) -> None:
    database = copy.database
    if not database.one("SELECT 1 FROM sqlite_master WHERE name = ?", (_TABLE,)):
        return
    for digest, key_id in database.all(f"SELECT digest, key_id FROM {_TABLE} WHERE part = 0"):
        with suppress(_ErasedError):
            copy.content.put(_parts(copy, digest, key_id), digest)
    database.run(f"DROP TABLE {_TABLE}")
    database.run("VACUUM")


def _parts(copy: DataFolder, digest: str, key_id: str | None) -> Iterator[bytes]:
    sql = f"SELECT data FROM {_TABLE} WHERE digest = ? AND key_id IS ? AND part = ?"
    part = 1
    while (stored := copy.database.one(sql, (digest, key_id, part))) is not None:
        if (data := copy.grains.opened(key_id, stored)) is None:
            raise _ErasedError
        yield data
        part += 1
