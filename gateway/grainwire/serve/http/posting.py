"""Plain readings, posted under a device's name. The running gateway commits them."""

import base64

from ...ingest.foreign.messages import MAX_BYTES
from ...ingest.foreign.source import HTTP, source_of
from ...oms.errors import NotFoundError, brief
from ...service.control import POSTING_S, NoGatewayError, requesting
from ...store.opening import own_folder
from .operation import API, JSON, Call, Json, Operation, Refusal, text

_STATUSES = {"invalid": 400, "too fast": 429, "trouble": 503}


def _post(call: Call) -> Json:
    folder = own_folder(call.storage, "a hub takes readings only from gateways: post to one")
    name = call.given["name"]
    if (device := folder.devices.find(name)) is None:
        add = "add it with `grainwire device add NAME --http`"
        raise NotFoundError(f"no enrolled device is named {brief(name)}: {add}")
    if not (source := source_of(device)) or source.way != HTTP:
        raise Refusal(400, f"{name} was not added with --http, so nothing is posted in its name")
    if not 0 < len(call.body) <= MAX_BYTES:
        raise Refusal(413 if call.body else 400, f"readings come in 1 to {MAX_BYTES:,} bytes")
    request = {"post": device.id.hex(), "body": base64.b64encode(call.body).decode()}
    try:
        with requesting(folder.path, request, POSTING_S) as answer:
            if "stored" not in answer:
                error = answer.get("error", "the running gateway is too old: restart it")
                raise Refusal(_STATUSES[answer.get("cause", "trouble")], error, answer.get("code"))
            return {"stored": answer["stored"], "repeated": answer["repeated"]}
    except NoGatewayError as error:
        why = "stopped before it answered" if error.was_asked else "is not running"
        raise Refusal(503, f"the gateway {why}") from None


OPERATIONS = (
    Operation(
        "postReadings",
        f"{API}/devices/{{name}}/readings",
        'Store plain readings, such as {"temperature": 21.5}. The answer follows the commit',
        _post,
        "Posted",
        (text("name", "A device that was added with --http", required=True),),
        method="POST",
        writes=True,
        takes={
            JSON: {"type": ["object", "array"]},
            "text/plain": {"type": "string"},
            "application/x-www-form-urlencoded": {"type": "object"},
        },
        waits=True,
    ),
)
