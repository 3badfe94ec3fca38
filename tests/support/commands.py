"""Commands run in this process, which is far quicker where a test needs many."""

from damage.commands import attempt
from grainwire import Store
from grainwire.exchange.rows import row_of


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
