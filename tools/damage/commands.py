"""A command run in this process, which is far quicker where many are needed."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from grainwire.cli import main


class Said(NamedTuple):
    code: int
    out: str
    error: str


def attempt(data: Path, *arguments: object) -> Said:
    out, error = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(error):
        code = main([*map(str, arguments), "--data", str(data)])
    return Said(code, out.getvalue(), error.getvalue())
