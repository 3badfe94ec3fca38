"""A PostgreSQL server of our own for tests and benchmarks, in a scratch folder, on a free port."""

import os
import secrets
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

import programs
from processes import free_port

_START_S = 60
_NOBODY = 65534


def _within_reach(program: Path, spare: Path) -> Path:
    """A checkout under /root is closed to other users, so then the server gets its own programs."""
    if all(folder.stat().st_mode & stat.S_IXOTH for folder in program.parents):
        return program
    programs.install_again(program.parent.parent, spare)
    return spare / "bin" / program.name


class Postgres:
    """Every login needs a password, as on a real hub."""

    def __init__(self, program: Path, **settings: object) -> None:
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.folder = Path(tempfile.mkdtemp(prefix="grainwire-postgres-"))
        self.log = self.folder / "log"
        self._program = program
        self._settings = settings
        self._process: subprocess.Popen[bytes] | None = None
        # PostgreSQL refuses to run as root.
        self._as: dict[str, Any] = {"cwd": self.folder}
        (self.folder / "password").write_text(self.password)
        if os.geteuid() == 0:
            self._as |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            os.chown(self.folder, _NOBODY, _NOBODY)
            os.chown(self.folder / "password", _NOBODY, _NOBODY)
            self._program = program = _within_reach(program.resolve(), self.folder / "programs")
        try:
            options = ("--auth=scram-sha-256", "--pwfile=password", "--no-sync", "--locale=C")
            command = [str(program.resolve().with_name("initdb")), "data", "-Uowner", "-EUTF8"]
            subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL, **self._as)
            self.start()
        except BaseException:
            self.close()
            raise

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://owner:{self.password}@127.0.0.1:{self.port}/{database}"

    def run(self, sql: str, database: str = "postgres") -> list[Any]:
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def new_database(self) -> str:
        """Returns its URL."""
        name = f"hub_{secrets.token_hex(4)}"
        self.run(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self) -> None:
        place = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        options = [f"--{name}={value}" for name, value in (place | self._settings).items()]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [self._program, "-D", "data", *options], stdout=log, stderr=log, **self._as
            )
        deadline = time.monotonic() + _START_S
        while True:
            try:
                self.run("SELECT 1")
                return
            except psycopg.OperationalError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise OSError(f"PostgreSQL did not start: {self.log.read_text()}") from None
                time.sleep(0.05)

    def kill(self) -> None:
        """The server and all its backends at once, with no chance to tidy up."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        backends = psutil.Process(self._process.pid).children(recursive=True)
        for backend in backends:
            with suppress(psutil.NoSuchProcess):
                backend.kill()
        self._process.kill()
        self._process.wait()
        for backend in backends:
            with suppress(psutil.NoSuchProcess):
                while backend.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.01)

    def close(self) -> None:
        if self._process and self._process.poll() is None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> "Postgres":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
