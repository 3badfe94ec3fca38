"""Commands run in this process, which is far quicker where a test needs many."""

import contextlib
import io
from typing import NamedTuple

from grainwire import Store
from grainwire.cli import main
from grainwire.exchange.rows import row_of


class Result(NamedTuple):
    code: int
    out: str
    error: str


def attempt(data, *arguments):
    out, error = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(error):
        code = main([*map(str, arguments), "--data", str(data)])
    return Result(code, out.getvalue(), error.getvalue())


def succeed(data, *arguments):
    result = attempt(data, *arguments)
    assert result.code == 0, result.error
    return result.out


def refuse(data, *arguments):
    result = attempt(data, *arguments)
    assert result.code == 1 and len(result.error.splitlines()) == 1, result
    return result.error


def rows(data, **filters):
    with Store(data) as store:
        return [row_of(blob) for blob in store.blobs(**filters)]
