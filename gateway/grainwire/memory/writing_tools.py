"""The tools by which a model adds to the memory. They are offered only when asked for."""

from collections.abc import Callable
from typing import Any

from ..store.memory.index import Point
from ..store.memory.rows import ENTITY, OBSERVATION
from .catalogue import FRAME, metres, text
from .reply import Reply, head_of
from .tool import Answer, ArgumentError, Tool, schema
from .view import Look, View

Place = tuple[str, Point] | None

_WHERE = {
    "x": metres("Its x; omit x and y for where the robot is"),
    "y": metres("Its y"),
    "z": metres("Its height", default=0.0),
    **FRAME,
}


def writing_tools(
    view: View,
    note: Callable[[str, Place, str], str],
    name: Callable[[str, tuple[str, Point], str | None], str],
) -> list[Tool]:
    """`note` and `name` store an observation and an entity, and return its id."""

    def place(given: dict[str, Any]) -> Place:
        look = Look(view, given["frame"])
        if given["x"] is None and given["y"] is None:
            return look.position()
        if given["x"] is None or given["y"] is None:
            raise ArgumentError("give x and y together")
        return look.frame, (given["x"], given["y"], given["z"])

    def stored(kind: str, **only: str) -> Answer:
        look = Look(view)
        reply = Reply(look, None)
        if entry := look.one(kind, **only):
            reply.add(entry, f"Remembered: {head_of(entry)}")
        return reply.answer()

    def remember(given: dict[str, Any]) -> Answer:
        return stored(OBSERVATION, address=note(given["text"], place(given), given["layer"]))

    def remember_entity(given: dict[str, Any]) -> Answer:
        if (where := place(given)) is None:
            raise ArgumentError("give x and y, since the robot's position is not known")
        return stored(ENTITY, key=name(given["name"], where, given["entity_type"]))

    return [
        Tool(
            "remember",
            "Store a note in the memory, at a place and at the present time.",
            schema(
                "text", text=text("The note"), **_WHERE, layer=text("Its layer", default="notes")
            ),
            remember,
            writes=True,
        ),
        Tool(
            "remember_entity",
            "Record that an object, person or landmark is at a place. One that is already known"
            " near there counts as seen again.",
            schema(
                "name",
                name=text("What it is called"),
                **_WHERE,
                entity_type=text("Such as 'person'"),
            ),
            remember_entity,
            writes=True,
        ),
    ]
