"""Adopting, renaming, moving, replacing and removing a device."""

from starlette.responses import Response

from ...ingest.foreign.discovery import DEFAULT_PREFIX
from ...oms.errors import brief, nearest
from ...provision import enrol
from ...provision.replacement import replace_board
from ...service import adoption
from ...service.control import NoGatewayError
from ...store.keys import DeviceKey
from ...store.opening import own_folder
from ...store.sqlite import removal
from ...store.sqlite.folder import DataFolder
from .boards import ASKED_BY, NAME, enrolled, values_in
from .operation import API, JSON, Call, Json, Operation, Refusal, text

_TEXT: Json = {"type": "string"}
_KINDS = {
    "string": (str, "a text"),
    "array": (list, "a list of texts"),
    "object": (dict, "a table"),
}
_PLACING = dict.fromkeys(("place", "pose", "pose_frame"), _TEXT)
_EDITED = {"name": _TEXT, **_PLACING, "tags": {"type": "array", "items": _TEXT}}
_ADOPTED = dict.fromkeys(("announced", "name", "place"), _TEXT)
_REPLACED = {
    **dict.fromkeys(("link", "wifi", "wifi_password", "broker_password"), _TEXT),
    "earlier": {"type": "object", "description": "The old board's file, for its other settings"},
}
_PREFIX = text("prefix", f"Of the discovery topics; by default {DEFAULT_PREFIX}")


def _folder(call: Call) -> DataFolder:
    return own_folder(call.storage, "a device is managed on its own gateway, not on the hub")


def _takes(fields: dict[str, Json]) -> dict[str, Json]:
    return {JSON: {"type": "object", "properties": fields, "additionalProperties": False}}


def _body(call: Call, fields: dict[str, Json]) -> Json:
    """No refusal quotes a value, since it may be a password."""
    given = values_in(call)
    for name, value in given.items():
        if name not in fields:
            raise Refusal(400, f"{brief(name)} is not a field here{nearest(name, fields)}")
        kind, in_words = _KINDS[fields[name]["type"]]
        if type(value) is not kind or (kind is list and {*map(type, value)} - {str}):
            raise Refusal(400, f"{name} must be {in_words}")
    return given


def _edit(call: Call) -> Json:
    folder, given = _folder(call), _body(call, _EDITED)
    if not given:
        raise Refusal(400, f"say what changes: {', '.join(_EDITED)}")
    name = call.given["name"]
    new_name = given.pop("name", name)
    with folder.database.transaction():
        folder.devices.bearing(name)
        if given:
            folder.devices.update(enrol.moved(folder.devices.named(name), **given))
        if new_name != name:
            folder.devices.rename(name, new_name)
    return {"name": new_name}


def _replace(call: Call) -> Response:
    folder, device = enrolled(call)
    given = _body(call, _REPLACED)
    if given.get("link"):
        device = enrol.relinked(device, given["link"])
    settings = enrol.kept_settings(device, given.get("earlier", {}), "that configuration")
    if given.get("wifi"):
        enrol.check_ssid(given["wifi"])
        settings |= {"wifi": given["wifi"], "wifi_password": given.get("wifi_password", "")}
    user, password = enrol.user_named_in(given.get("link")), given.get("broker_password")
    if bool(user) != bool(password):
        raise Refusal(400, "a link such as mqtt://USER@HOST and the broker's password go together")
    if user:
        settings |= {"user": user, "password": password}
    _check_writable(enrol.configuration(device, DeviceKey(1 << 30, bytes(32)), settings))
    config = replace_board(folder, device, None, settings, ASKED_BY)
    headers = {
        "cache-control": "no-store",
        "content-disposition": 'attachment; filename="grainlet.json"',
    }
    return Response(enrol.config_bytes(config), 200, headers, JSON)


def _check_writable(config: Json) -> None:
    """Before the old board's key ends."""
    try:
        enrol.config_bytes(config)
    except UnicodeError:
        raise Refusal(400, "a setting has a character that UTF-8 cannot hold") from None


def _remove(call: Call) -> Json:
    return {"readings": removal.remove_device(_folder(call), call.given["name"])}


def _candidates(call: Call) -> list[adoption.Candidate]:
    try:
        return adoption.candidates(_folder(call), call.given["prefix"] or DEFAULT_PREFIX)
    except NoGatewayError:
        raise Refusal(503, "the gateway is not running") from None


def _announced(call: Call) -> Json:
    return {"devices": [one.as_fields() for one in _candidates(call)]}


def _adopt(call: Call) -> Json:
    folder, given = _folder(call), _body(call, _ADOPTED)
    if "announced" not in given:
        raise Refusal(400, f"announced is required: it is an id from {API}/announced")
    place = enrol.new_device("any", None, given.get("place")).place
    chosen = adoption.choose(_candidates(call), given["announced"])
    device = adoption.adopt(
        folder, chosen, given.get("name"), **({"place": place} if place else {})
    )
    return {"name": device.name, "unheard": adoption.listen_for(folder, device)}


OPERATIONS = (
    Operation(
        "editDevice",
        f"{API}/devices/{{name}}",
        "Rename a device, or change its place, pose or tags; an empty text takes one away",
        _edit,
        "Edited",
        (NAME,),
        method="PATCH",
        writes=True,
        takes=_takes(_EDITED),
    ),
    Operation(
        "removeDevice",
        f"{API}/devices/{{name}}",
        "Remove a device and all its readings for good, on the hub too",
        _remove,
        "Removed",
        (NAME,),
        method="DELETE",
        writes=True,
    ),
    Operation(
        "replaceBoard",
        f"{API}/devices/{{name}}/replacement",
        "End the old board's key at once, and give the new board's grainlet.json",
        _replace,
        "Configuration",
        (NAME,),
        method="POST",
        writes=True,
        takes=_takes(_REPLACED),
    ),
    Operation(
        "listAnnounced",
        f"{API}/announced",
        "Other makers' devices that announce themselves to Home Assistant",
        _announced,
        "Announced",
        (_PREFIX,),
        waits=True,
    ),
    Operation(
        "adoptDevice",
        f"{API}/announced",
        "Add an announced device, with its sensors' names and units",
        _adopt,
        "Adopted",
        (_PREFIX,),
        method="POST",
        writes=True,
        takes=_takes(_ADOPTED),
        waits=True,
    ),
)
