"""The tools' names, descriptions and parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..oms.errors import ArgumentError, brief
from ..store.memory.entries import ENTITY, FARTHEST, OBSERVATION
from ..store.memory.index import Point
from ..store.stats import GROUPINGS
from ..tools import IGNORED, Answer, Schema, Tool, parameter, schema
from . import answers, extras, places, statistics
from .config import SMALLEST_BUDGET
from .reply import Reply, head_of
from .view import Look, View

MAX_RESULTS = 10_000
Place = tuple[str, Point] | None


class _Entry(NamedTuple):
    answer: Callable[[Look, dict[str, Any], Reply], Answer]
    description: str
    parameters: Schema
    also: Schema  # accepted always, and never listed where the definitions are to be eMEM's


def text(description: str, **more: Any) -> dict[str, Any]:
    return parameter("string", description, **more)


def metres(description: str, **more: Any) -> dict[str, Any]:
    return parameter("number", f"{description}, in metres", **more)


def _size(description: str, default: float | None = None) -> dict[str, Any]:
    given = {} if default is None else {"default": default}
    return parameter("number", description, minimum=0, maximum=FARTHEST, **given)


def _count(description: str = "The most results to return", default: int = 10) -> dict[str, Any]:
    return parameter("integer", description, default=default, minimum=0)


_WHEN = "an age such as '-10m' or '2 hours ago', 'today', an ISO 8601 time in UTC, or Unix seconds"
_TIMES = {
    "time_after": text(f"Nothing earlier than this: {_WHEN}"),
    "time_before": text("Nothing later than this, written the same way"),
}
_LAYER = {"layer": text("Only this layer, as shown in brackets in results. Omit it for all")}
_MINUTES = {"last_n_minutes": _size("Only the last so many minutes")}
FRAME = {"frame": text("The coordinate frame, where there are several maps. Usually omitted")}
_LATEST = {"latest": parameter("boolean", "Put the last sighting first, and not the best match")}
_LISTED_WITH_OURS = FRAME | _LATEST
_SOURCES = {
    "source_type": text("Only this source type, such as 'sensor' or 'interoception'"),
    "exclude_source_type": text("Leave out this source type"),
}
_BUDGET = {"max_chars": parameter("integer", "The longest answer", minimum=SMALLEST_BUDGET)}


def _near(radius: float) -> dict[str, Schema]:
    return {
        "near_x": metres("With near_y, only things around this point, at any height: its x"),
        "near_y": metres("That point's y"),
        "spatial_radius": _size(f"How far from that point, in metres; {radius:g} if omitted"),
    }


def _ten(radius: float) -> list[_Entry]:
    query = text("What to look for, in plain words")
    return [
        _Entry(
            answers.semantic_search,
            "Find memories by what they say: observations, summaries, entities and sensors, best"
            " match first, each with its place and time. Start here for most questions. The closest"
            " matches are returned even when none is relevant, so read them with care.",
            schema(
                "query",
                query=query,
                n_results=_count(),
                **_LAYER,
                **_TIMES,
                **_near(radius),
                episode_id=text("Only this episode: its id or name"),
            ),
            FRAME | _LATEST,
        ),
        _Entry(
            answers.spatial_query,
            "List what was observed or measured around known coordinates, nearest first.",
            schema(
                "x",
                "y",
                x=metres("The point's x"),
                y=metres("The point's y"),
                z=metres("The point's height", default=0.0),
                radius=_size("How far from the point, in metres", 2.0),
                **_LAYER,
                **_TIMES,
                n_results=_count(),
            ),
            FRAME | _SOURCES | {"z": metres("Null when it is left out")},
        ),
        _Entry(
            answers.temporal_query,
            "List what was observed or measured in a period, in order of time. Use it for what"
            " happened recently, first or last. Where the observations are archived, it gives their"
            " summaries.",
            schema(
                **_TIMES,
                **_MINUTES,
                **_LAYER,
                **_near(radius),
                order=text("Which end comes first", enum=["newest", "oldest"], default="newest"),
                n_results=_count(),
            ),
            FRAME | _SOURCES,
        ),
        _Entry(
            answers.episode_summary,
            "Tell how a task went: the status, summary and times of the latest episodes, or of a"
            " named one.",
            schema(
                episode_id=text("One episode's id"),
                task_name=text("Part of an episode's name"),
                last_n=_count("How many episodes, latest first", 1),
            ),
            {},
        ),
        _Entry(
            answers.get_current_context,
            "Describe the present: where the robot is, what is around it, what it just observed,"
            " and the state of its body.",
            schema(
                radius=_size("How far around the robot, in metres", 3.0),
                include_recent_minutes=_size("How many minutes count as recent", 5.0),
            ),
            {},
        ),
        _Entry(
            answers.search_gists,
            "Search only the long-term summaries. Use it for an overview, or for what happened"
            " long ago.",
            schema("query", query=query, n_results=_count(), **_TIMES),
            FRAME | _LATEST,
        ),
        _Entry(
            answers.entity_query,
            "List known objects, people and landmarks, last seen first, with where each is and how"
            " often it was seen. If one is missing, try semantic_search.",
            schema(
                name=text("Part of its name"),
                entity_type=text("Its type, such as 'person'"),
                **_near(radius),
                last_seen_after=text(f"Only those seen since: {_WHEN}"),
                n_results=_count(),
            ),
            FRAME,
        ),
        _Entry(
            places.locate,
            "Answer where something is, with coordinates to go to. If it is in several places they"
            " come best first, each with when it was last seen there; ask for 'cup last seen' to"
            " get the latest first. It says so if it saw no such thing, or only one like it.",
            schema(
                "concept",
                concept=text("The thing or place, such as 'charging dock'"),
                n_results=_count("The most memories to weigh for each place"),
                **_LAYER,
                **_TIMES,
            ),
            FRAME | _LATEST,
        ),
        _Entry(
            places.recall,
            "Tell all that is known about a physical place or thing: it is located, and then the"
            " observations of every layer, the summaries and the entities around it are listed.",
            schema(
                "query",
                query=text("The thing or place"),
                n_results=_count("The most memories to locate it by"),
                radius_multiplier=_size("Widens the area that is listed", 1.5),
            ),
            FRAME | _LATEST,
        ),
        _Entry(
            answers.body_status,
            "Give the robot's own latest state, such as battery, temperatures and joints, and how"
            " old each value is.",
            schema(
                layers=parameter(
                    "array",
                    "Only these, such as ['battery']. Omit it for all",
                    items={"type": "string"},
                )
            ),
            {},
        ),
    ]


_OURS = [
    _Entry(
        statistics.sensor_statistics,
        "Give a sensor's count, mean, minimum, maximum and last value over a period, with when and"
        " where each extreme was measured; a meter's increase; or the time in each state. Use it"
        " for any question about numbers over time, such as where a force was highest.",
        schema(
            "sensor",
            sensor=text("Its id, its type such as 'temperature', or device/id"),
            device=text("Only on this device"),
            channel=text("Only this channel, for a sensor that has several"),
            place=text("Only while it was at this place"),
            every=text("A line for each span, such as '1h', '1d' or '1mo'"),
            by=text("A line for each of these, not for each sensor", enum=list(GROUPINGS)),
            timezone=text("Of the days, such as 'Europe/Berlin'. Usually omitted"),
            **_TIMES,
            **_MINUTES,
        ),
        FRAME,
    ),
    _Entry(
        extras.look_up,
        "Show in full the memory or reading behind an address that an answer cited after #.",
        schema("address", address=text("Its hex digits, at least 8")),
        {},
    ),
    _Entry(
        extras.list_sensors,
        "List the sensors, each with its place and its last reading.",
        schema(name=text("Only those with these words in their name or type")),
        {},
    ),
]


def reading_tools(view: View, extra: bool) -> list[Tool]:
    entries = _ten(view.config.near_radius) + (_OURS if extra else [])
    return [_tool(view, entry, extra) for entry in entries]


def _tool(view: View, entry: _Entry, extra: bool) -> Tool:
    def call(given: dict[str, Any]) -> Answer:
        look = Look(view, frame := given.get("frame"))
        if frame and not any(f in look.frames.related(frame) for f in look.known_frames()):
            known = ", ".join(look.known_frames()[:20]) or "none"
            look.notes.append(f"Nothing is in that frame. The frames are: {known}")
        if ignored := given.get(IGNORED):
            look.notes.append(f"ignored {', '.join(map(brief, ignored[:3]))}")
        if IGNORED in given and given.get("layer"):
            answers.note_unknown_layer(look, given["layer"])
        if given.get("n_results", 0) > MAX_RESULTS:
            given["n_results"] = MAX_RESULTS
            look.notes.append(f"At most {MAX_RESULTS} results are returned")
        return entry.answer(look, given, Reply(look, given["max_chars"]))

    parameters = dict(entry.parameters)
    if extra:
        listed = {name: rule for name, rule in _LISTED_WITH_OURS.items() if name in entry.also}
        parameters["properties"] = parameters["properties"] | listed
    unlisted = {**entry.also, **_BUDGET, IGNORED: {}}
    return Tool(entry.answer.__name__, entry.description, parameters, call, unlisted=unlisted)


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
