"""The robot's side of the store: its map, its goals and traces, and the tools for models.

These modules are loaded on first use, since the memory needs numpy.
"""

from .operation import Operation


def operations(place: str) -> tuple[Operation, ...]:
    return ()
