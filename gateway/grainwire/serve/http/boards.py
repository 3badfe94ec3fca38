"""Talking back to a board: its commands, its settings and its log."""

from ...downlink import settings
from ...downlink.records import UPDATE, Outcome, outcome_of
from ...oms.errors import NotFoundError, brief
from ...service import ordering
from ...service.control import NoGatewayError, live_state
from ...store.devices import Device
from ...store.opening import own_folder
from ...store.sqlite.boards import KEPT_LINES, LogLine
from ...store.sqlite.folder import DataFolder
from .operation import API, JSON, Call, Json, Operation, Refusal, count, from_json, text

ASKED_BY = "a holder of the token, over HTTP"
NAME = text("name", "The device's name", required=True)
_LONGEST_S = 600


def enrolled(call: Call) -> tuple[DataFolder, Device]:
    folder = own_folder(call.storage, "only a board's own gateway talks to it: ask there")
    if (device := folder.devices.find(call.given["name"])) is None:
        raise NotFoundError(f"no enrolled device is named {brief(call.given['name'])}")
    return folder, device


def values_in(call: Call) -> Json:
    values = from_json(call.body or b"{}")
    if not isinstance(values, dict):
        raise Refusal(400, "the body must be a JSON object, of names and their values")
    return values


def _controls(call: Call) -> Json:
    folder, device = enrolled(call)
    return settings.offered(folder, device) | {"update": _last_update(folder, device)}


def _last_update(folder: DataFolder, device: Device) -> Json | None:
    if (order := folder.boards.last_order(device.id, UPDATE)) is None:
        return None
    ending = outcome_of(folder, order.id)
    sending = {} if ending else (live_state(folder.path) or {}).get("updates", {})
    row = folder.grains.find(order.result or order.call)
    facts = {"percent_sent": sending.get(order.id), "time_ms": row and row.grain.time_ms}
    return (ending or Outcome("waiting"))._asdict() | facts


def _call(call: Call) -> Json:
    folder, device = enrolled(call)
    command = (call.given["command"], values_in(call), call.given["timeout"])
    try:
        return ordering.call(folder.path, device.name, *command, ASKED_BY)._asdict()
    except NoGatewayError:
        raise Refusal(503, "the gateway is not running") from None


def _set(call: Call) -> Json:
    folder, device = enrolled(call)
    order = settings.want_settings(folder, device.name, values_in(call), ASKED_BY)
    ending = settings.awaited(folder, order, call.given["wait"])
    return (ending or Outcome("waiting"))._asdict()


def _log(call: Call) -> Json:
    folder, device = enrolled(call)
    lines = [line for _, line in folder.boards.lines(device.id)][-call.given["limit"] :]
    crash = folder.boards.last_crash(device.id)
    return {"lines": list(map(_line, lines)), "last_crash": crash and _line(crash)}


def _line(line: LogLine) -> Json:
    return {"time_ms": line.time_ms, "kind": line.kind, "text": line.text}


OPERATIONS = (
    Operation(
        "getControls",
        f"{API}/devices/{{name}}/controls",
        "A board's commands, its settings as confirmed and as wanted, and its last update",
        _controls,
        "Controls",
        (NAME,),
        quick=True,
    ),
    Operation(
        "callCommand",
        f"{API}/devices/{{name}}/commands/{{command}}",
        "Run a command on a board, at most once; the body holds its arguments",
        _call,
        "Outcome",
        (
            NAME,
            text("command", "One that the board declares", required=True),
            count(
                "timeout",
                "Seconds, after which it will not be run",
                ordering.DEFAULT_TIMEOUT_S,
                _LONGEST_S,
            ),
        ),
        method="POST",
        writes=True,
        takes={JSON: {"type": "object"}},
        waits=True,
    ),
    Operation(
        "changeSettings",
        f"{API}/devices/{{name}}/settings",
        "Change settings that a board declares, now or at its next contact",
        _set,
        "Outcome",
        (NAME, count("wait", "Seconds for the board to confirm it", 10, _LONGEST_S, least=0)),
        method="POST",
        writes=True,
        takes={JSON: {"type": "object"}},
        waits=True,
    ),
    Operation(
        "getLog",
        f"{API}/devices/{{name}}/log",
        "The last lines that a board has logged, oldest first, and its last traceback",
        _log,
        "Log",
        (NAME, count("limit", "At most so many lines", 100, KEPT_LINES)),
        quick=True,
    ),
)
