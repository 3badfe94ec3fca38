"""What a disk does to a store: it loses a page, flips a bit, or fills up."""

import contextlib
import sqlite3
import subprocess

import pytest

from damage.original import PAGE


def _opened(data):
    return contextlib.closing(sqlite3.connect(data / "grainwire.db"))


def pages_of(data, table):
    """Those with its rows, in order."""
    sql = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = 'leaf' ORDER BY path"
    with _opened(data) as database:
        return [page for (page,) in database.execute(sql, (table,))]


def zero(data, page):
    with (data / "grainwire.db").open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(bytes(PAGE))


def flip(data, table, column, row):
    with _opened(data) as database, database:
        (value,) = database.execute(f"SELECT {column} FROM {table} WHERE id = ?", (row,)).fetchone()
        (changed := bytearray(value))[-2] ^= 1
        database.execute(f"UPDATE {table} SET {column} = ? WHERE id = ?", (bytes(changed), row))


@contextlib.contextmanager
def small_disk(folder, megabytes):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small file system takes root, or `unshare -rm` before the test command")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    """As another program would."""
    with contextlib.suppress(OSError), (folder / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(PAGE))
