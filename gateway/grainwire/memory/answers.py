"""The tools that list things. Each takes a look, its checked arguments, and a reply to fill."""

from dataclasses import replace
from typing import Any

from ..oms.errors import ArgumentError, brief
from ..store.memory.entries import ENTITY, EPISODE, GIST, HIGHLIGHT, OBSERVATION, SEARCHED, Entry
from ..store.memory.index import Area, Match, Order, Wanted
from ..store.queries import typed_address
from ..times import parse_seconds
from ..tools import Answer
from .boards import is_called
from .details import numbers_in
from .episodes import summary_of
from .gists import JOINT
from .placing import ALL
from .reply import Line, Reply, head_of, when
from .search import Search
from .view import Look
from .wording import ago, shown

Arguments = dict[str, Any]
_IN_CONTEXT = 10
AREA_GISTS = 5
_SAMPLED, _LAYERS_NAMED = 500, 12
_NARROW_M = 2.0
_ECHOES = 3  # highlights are fetched so many times over, since some echo a stored observation


def wanted_by(look: Look, given: Arguments, *kinds: str) -> Wanted:
    """From whichever of the usual filters a tool has."""
    after, before = (
        None if text is None else parse_seconds(text, look.now, look.zone)
        for text in (
            given.get("time_after") or given.get("last_seen_after"),
            given.get("time_before"),
        )
    )
    if after is not None and before is not None and after > before:
        look.notes.append("time_after is later than time_before, so nothing lies between them")
    if minutes := given.get("last_n_minutes"):
        after = max(look.now - minutes * 60, -float("inf") if after is None else after)
    if episode := given.get("episode_id"):
        found = episode_named(look, episode)
        episode = found.id if found else "unknown"
    return Wanted(
        kinds or Wanted.kinds,
        given.get("layer"),
        given.get("source_type") or given.get("entity_type"),
        given.get("exclude_source_type"),
        episode,
        after,
        before,
        _near(look, given),
        containing=given.get("name"),
    )


def note_unknown_layer(look: Look, layer: str) -> None:
    """Small models invent layers, and cannot act on a bare "nothing found"."""
    with look.view.lock:
        sensors = [placed.stay.sensor for placed in look.placing.sensors]
        if any(is_called(sensor, layer) for sensor in sensors) or any(
            look.entries(Wanted((kind,), layer), "newest", 1) for kind in SEARCHED
        ):
            return
        known = {e.layer for e in look.entries(Wanted(SEARCHED), "newest", _SAMPLED) if e.layer}
        known |= {*look.view.index.body_layers(), *(sensor.observer_type for sensor in sensors)}
    names = ", ".join(sorted(known)[:_LAYERS_NAMED]) or "none"
    look.notes.append(f"There is no layer {brief(layer)}. Omit it, or use one such as: {names}")


def _near(look: Look, given: Arguments) -> tuple[Area, ...]:
    x, y, radius = given.get("near_x"), given.get("near_y"), given.get("spatial_radius")
    if x is None and y is None:
        return ()
    if x is None or y is None:
        raise ArgumentError("give near_x and near_y together")
    if radius is None:
        radius = look.config.near_radius
        look.notes.append(f"Within {radius:g}m, since no spatial_radius was given")
    return look.around(x, y, None, radius)


def episode_named(look: Look, name: str) -> Entry | None:
    """By its id, the start of its id, or its name."""
    short = typed_address(name)
    if short and len(short) == 64:
        return look.one(EPISODE, key=short)
    with look.view.lock:
        every = look.view.index.entries(Wanted((EPISODE,)), "newest", ALL)
    return next((e for e in every if e.text == name or (short and e.id.startswith(short))), None)


def semantic_search(look: Look, given: Arguments, reply: Reply) -> Answer:
    search, count = Search(look, given["query"], given["latest"]), given["n_results"]
    wanted = wanted_by(look, given, *SEARCHED)
    matches = search.in_order(look.search(search.query, wanted, count), wanted, count)
    _list_matches(search, matches, reply, "gist/")
    return reply.answer("No results found.")


def _list_matches(search: Search, matches: list[Match], reply: Reply, gist_mark: str) -> None:
    for number, match in enumerate(matches, 1):
        entry, miss = match.entry, search.miss(match)
        reply.add(entry, f"{number}. {head_of(entry, gist_mark)}", score=match.score, miss=miss)
        if miss and number == 1:
            search.look.notes.append(miss.in_words(entry.text))


def spatial_query(look: Look, given: Arguments, reply: Reply) -> Answer:
    near = look.around(given["x"], given["y"], given["z"] or 0.0, given["radius"])
    wanted = replace(wanted_by(look, given), near=near)
    reply.numbered(
        found := look.observed(wanted, "nearest", given["n_results"], given["z"] is None)
    )
    _archived(look, wanted, "nearest", given["n_results"] - len(found), reply)
    return reply.answer("No observations found.")


def temporal_query(look: Look, given: Arguments, reply: Reply) -> Answer:
    wanted, order, count = wanted_by(look, given), given["order"], given["n_results"]
    reply.numbered(found := look.observed(wanted, order, count))
    _archived(look, wanted, order, count - sum(entry.kind == OBSERVATION for entry in found), reply)
    return reply.answer("No observations found.")


def _archived(look: Look, wanted: Wanted, order: Order, room: int, reply: Reply) -> None:
    """What is left of archived observations: gists, and highlights where they say more of where."""
    if room < 1:
        summaries = replace(wanted, kinds=(GIST,), label=None)
        oldest = (
            look.entries(summaries, order, 1) if order == "oldest" and reply.data["results"] else []
        )
        if (
            oldest
            and oldest[0].time < reply.data["results"][0]["time"]
            and look.is_archived(oldest[0])
        ):
            first = shown(reply.data["results"][0]["time"])
            look.notes.append(
                f"Older ones are archived: ask with a time_before earlier than {first}"
            )
        return
    notes = look.entries(replace(wanted, kinds=(HIGHLIGHT,)), order, _ECHOES * room)
    gists = [] if order == "nearest" else look.entries(replace(wanted, kinds=(GIST,)), order, room)
    gists = [gist for gist in gists if not reply.data["results"] or look.is_archived(gist)]
    narrow = {gist.address for gist in gists if gist.radius <= _NARROW_M}
    notes = [note for note in notes if note.address not in narrow and not look.is_echo(note)]
    reply.section("(Observations consolidated — showing summaries)")
    reply.numbered((gists[: max(room - len(notes), -(-room // 2))] + notes)[:room], "")


def episode_summary(look: Look, given: Arguments, reply: Reply) -> Answer:
    if name := given["episode_id"]:
        if (episode := episode_named(look, name)) is None:
            return reply.answer(f"Episode {name if len(name) <= 64 else brief(name)} not found.")
        episodes = [episode]
    else:
        wanted = Wanted((EPISODE,), containing=given["task_name"])
        episodes = look.entries(wanted, "newest", given["last_n"])
    for episode in episodes:
        gist = (summary_of(look.view, episode) or "(no summary)").replace("\n", JOINT)
        reply.add(episode, f"[{episode.text}] ({episode.label}) ", gist)
        with look.view.lock:
            ended = numbers_in(episode, "extent", 3)
            size, first, last = ended or look.view.index.extent(Wanted(episode=episode.id))
        if first is not None and last is not None:
            reply.line(Line(f"  ({size} observations from {shown(first)} to {shown(last)})"))
    return reply.answer("No episodes found.")


def get_current_context(look: Look, given: Arguments, reply: Reply) -> Answer:
    radius, minutes = given["radius"], given["include_recent_minutes"]
    if position := look.position():
        frame, point = position
        if frame not in look.frames.related(look.frame):
            look.frame = reply.data["frame"] = frame
        x, y, z = reply.data["position"] = list(look.frames.related(look.frame)[frame].apply(point))
        named = "" if look.frame == look.config.frame else f" (frame {look.frame})"
        reply.say(f"Position: ({x:.1f}, {y:.1f}){named}")
        wanted = Wanted(near=look.around(x, y, z, radius))
        reply.by_layer(
            f"Nearby ({radius}m):", look.observed(wanted, "nearest", _IN_CONTEXT, True), False
        )
        reply.section("Area summaries:")
        for gist in look.entries(replace(wanted, kinds=(GIST,)), "newest", AREA_GISTS):
            reply.add(gist, "  - ")
        reply.section("Nearby entities:")
        for entity in look.entries(replace(wanted, kinds=(ENTITY,)), "newest", _IN_CONTEXT):
            reply.add(entity, f"  - [{entity.label or 'object'}] ", tail=f" (seen {entity.size}x)")
    recent = look.observed(Wanted(after=look.now - minutes * 60), "newest", _IN_CONTEXT)
    reply.by_layer(f"Recent ({minutes}min):", recent, True)
    _body(look, None, reply)
    return reply.answer("No context available.")


def gists_matching(search: Search, wanted: Wanted, count: int) -> list[Match]:
    """Each gist once. One that is found by a highlight takes its place, and leads with it."""
    look = search.look
    found: dict[str, Match] = {}
    for asked in (4 * count, 32 * count):
        matches = look.ranked(search.query, wanted, asked, echoes=True)
        for match in search.in_order(matches, wanted, asked, echoes=True):
            address, known = match.entry.address, found.get(match.entry.address)
            if known is None and len(found) < count:
                found[address] = match
            elif known and known.entry.kind == GIST and match.entry.kind == HIGHLIGHT:
                found[address] = known._replace(entry=match.entry)
        if len(found) == count or len(matches) < asked:
            break
    return [match._replace(entry=_led_by(look, match.entry)) for match in found.values()]


def _led_by(look: Look, entry: Entry) -> Entry:
    gist = look.one(GIST, address=entry.address) if entry.kind == HIGHLIGHT else None
    if gist is None:
        return entry
    rest = [part for part in gist.text.split(JOINT) if part != entry.text]
    text = JOINT.join([f"{entry.text} [{when(entry)}]", *rest])
    return gist._replace(text=text, frame=entry.frame, x=entry.x, y=entry.y, z=entry.z)


def search_gists(look: Look, given: Arguments, reply: Reply) -> Answer:
    wanted = wanted_by(look, given, GIST, HIGHLIGHT)
    search = Search(look, given["query"], given["latest"])
    _list_matches(search, gists_matching(search, wanted, given["n_results"]), reply, "")
    return reply.answer("No gists found.")


def entity_query(look: Look, given: Arguments, reply: Reply) -> Answer:
    if not look.view.settle_entities():
        look.notes.append("The language model has not looked at the latest observations yet")
    if trouble := look.view.extraction_trouble:
        look.notes.append(f"Entities may be missing: {trouble}")
    look.view.refresh()
    reply.numbered(look.entries(wanted_by(look, given, ENTITY), "newest", given["n_results"]))
    return reply.answer("No entities found.")


def body_status(look: Look, given: Arguments, reply: Reply) -> Answer:
    _body(look, given["layers"], reply)
    return reply.answer("No body state data available.")


def _body(look: Look, layers: list[str] | None, reply: Reply) -> None:
    reply.section("Body Status:")
    for entry in look.body_state(layers):
        reply.add(entry, f"  [{entry.layer}] ", tail=f" ({ago(look.now - entry.time)})")
