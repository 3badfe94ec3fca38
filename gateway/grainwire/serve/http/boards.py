"""Talking back to a board: its commands, its settings and its log."""

from ...downlink import settings
from ...downlink.records import Outcome
from ...oms.errors import NotFoundError, brief
from ...service import ordering
from ...service.control import NoGatewayError
from ...store.devices import Device
from ...store.opening import own_folder
from ...store.sqlite.boards import KEPT_LINES
from ...store.sqlite.folder import DataFolder
from .operation import API, JSON, Call, Json, Operation, Refusal, count, from_json, text

_ASKED_BY = "a holder of the token, over HTTP"
_NAME = text("name", "The device's name", required=True)
_LONGEST_S = 600


def _board(call: Call) -> tuple[DataFolder, Device]:
    folder = own_folder(call.storage, "only a board's own gateway talks to it: ask there")
    if (device := folder.devices.find(call.given["name"])) is None:
        raise NotFoundError(f"no enrolled device is named {brief(call.given['name'])}")
    return folder, device


def _values(call: Call) -> Json:
    values = from_json(call.body or b"{}")
    if not isinstance(values, dict):
        raise Refusal(400, "the body must be a JSON object, of names and their values")
    return values


def _controls(call: Call) -> Json:
    return settings.offered(*_board(call))


def _call(call: Call) -> Json:
    folder, device = _board(call)
    command = (call.given["command"], _values(call), call.given["timeout"])
    try:
        return ordering.call(folder.path, device.name, *command, _ASKED_BY)._asdict()
    except NoGatewayError:
        raise Refusal(503, "the gateway is not running") from None


def _set(call: Call) -> Json:
    folder, device = _board(call)
    order = settings.want_settings(folder, device.name, _values(call), _ASKED_BY)
    ending = settings.awaited(folder, order, call.given["wait"])
    return (ending or Outcome("waiting"))._asdict()


def _log(call: Call) -> Json:
    folder, device = _board(call)
    lines = [line for _, line in folder.boards.lines(device.id)][-call.given["limit"] :]
    return {
        "lines": [{"time_ms": one.time_ms, "kind": one.kind, "text": one.text} for one in lines]
    }


OPERATIONS = (
    Operation(
        "getControls",
        f"{API}/devices/{{name}}/controls",
        "A board's commands, and its settings as confirmed and as wanted",
        _controls,
        "Controls",
        (_NAME,),
        quick=True,
    ),
    Operation(
        "callCommand",
        f"{API}/devices/{{name}}/commands/{{command}}",
        "Run a command on a board, at most once; the body holds its arguments",
        _call,
        "Outcome",
        (
            _NAME,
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
        (_NAME, count("wait", "Seconds for the board to confirm it", 10, _LONGEST_S, least=0)),
        method="POST",
        writes=True,
        takes={JSON: {"type": "object"}},
        waits=True,
    ),
    Operation(
        "getLog",
        f"{API}/devices/{{name}}/log",
        "The last lines that a board has logged, oldest first",
        _log,
        "Log",
        (_NAME, count("limit", "At most so many lines", 100, KEPT_LINES)),
        quick=True,
    ),
)
