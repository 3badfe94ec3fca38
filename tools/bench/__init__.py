"""Speed and size, each beside a peer in the same run."""

from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    value: str
    target: str = ""
    met: bool = True
