"""The OpenAPI document, made from the operations themselves and the schemas of their answers.

A later version may add fields to any answer.
"""

from collections.abc import Iterable

from grainlet import __version__

from ...store.readings.kinds import KINDS
from .operation import JSON, Json, Operation, Parameter

_ABOUT = (
    "A token is needed for every write, and for every request when the server listens beyond"
    " loopback. `grainwire token` prints it. Times are Unix milliseconds, or ISO 8601."
)
_REFUSALS = {
    "400": "A parameter or the body is not valid",
    "401": "The token is missing or wrong",
    "403": "The request came from another site's page, or names a foreign host",
    "404": "There is no such thing",
    "503": "The store or the server is busy, or failing",
}
_OF_BODIES = {
    "408": "The body came too slowly",
    "409": "A grain's policy forbids it",
    "413": "The body is too large",
    "415": "The body is of another type",
}


def named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _object(about: str = "", /, **fields: Json) -> Json:
    described = {"description": about} if about else {}
    return {"type": "object", **described, "properties": fields, "required": list(fields)}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}


def _map(item: Json) -> Json:
    return {"type": "object", "additionalProperties": item}


def _or_null(schema: Json) -> Json:
    return {"anyOf": [schema, {"type": "null"}]}


_TEXT: Json = {"type": "string"}
_COUNT: Json = {"type": "integer"}
_NUMBER: Json = {"type": "number"}
_TRUTH: Json = {"type": "boolean"}
_ANY_OBJECT: Json = {"type": "object"}
_TIME = _COUNT | {"description": "Unix milliseconds"}
_HEX = _TEXT | {"pattern": "^[0-9a-f]*$"}
_ADDRESS = _TEXT | {"pattern": "^[0-9a-f]{64}$"}
_VALUE: Json = {"type": ["number", "string"]}
_CLOCK: Json = {"enum": ["synced", "reconstructed", "estimated", "unknown", None]}
_NAME = _or_null(_TEXT)
_COUNTS = dict.fromkeys(("stored", "quarantined", "waiting", "lost"), _COUNT)
_BYTES = {
    "content_address": _ADDRESS,
    "grain": named("Grain"),
    "size": _COUNT,
    "bytes": _HEX | {"description": "At most the first 8,192"},
    "parts": _list(_object(name=_TEXT, size=_COUNT)),
}

_DEVICES = {
    "Health": _object(status={"enum": ["ok"]}, gateway=_TRUTH),
    "Advice": _object(
        level={"enum": ["note", "warning", "problem"]},
        topic=_TEXT,
        text=_TEXT,
        action=_TEXT,
        calm_since_ms=_or_null(_TIME) | {"description": "It has not happened again since then"},
    ),
    "Device": _object(
        name=_TEXT,
        id=_HEX,
        link=_TEXT,
        place=_NAME,
        revoked=_TRUTH,
        online=_or_null(_TRUTH) | {"description": "Null where the device sends no heartbeat"},
        awaited=_TRUTH | {"description": "The gateway has only just started, and not heard it yet"},
        **_COUNTS,
        gaps=_list(_object(boot=_TEXT, first_seq=_COUNT, size=_COUNT)),
        restarts=_COUNT,
        clock=_CLOCK,
        clock_bound_ms={"type": ["number", "null"], "description": "From the gateway's clock"},
        clock_drift_ppm={"type": ["number", "null"], "description": "Above 0 if it runs fast"},
        seen_ms=_or_null(_TIME),
        uptime_ms=_or_null(_COUNT),
        health=_map(_VALUE) | {"description": "The board's own report: backlog, faults and more"},
        last_crash=_or_null(_object(time_ms=_TIME, error=_TEXT)),
        advice=_list(named("Advice")),
    ),
    "Devices": _object(devices=_list(named("Device"))),
    "Status": _object(
        **_COUNTS,
        rejected=_map(_COUNT),
        gateway=_object(running=_TRUTH, is_hung=_TRUTH, is_hub=_TRUTH),
        conflicts=_list(_object(content_address=_ADDRESS)),
        devices=_list(named("Device")),
        advice=_list(named("Advice")),
        now_ms=_TIME,
        version=_TEXT,
    ),
    "Quarantine": _object(
        total=_COUNT,
        reasons=_list(
            _object(
                **dict.fromkeys(("device", "code", "reason", "cause", "action"), _TEXT),
                sensor=_NAME,
                count=_COUNT,
            )
        ),
        entries=_list(
            _object(
                time_ms=_or_null(_TIME),
                **dict.fromkeys(("device", "boot", "code", "reason", "cause"), _TEXT),
                sensor=_NAME,
                seq=_COUNT,
                bytes=_HEX,
            )
        ),
    ),
    "Edited": _object(name=_TEXT),
    "Removed": _object(readings=_COUNT),
    "Configuration": _object("A grainlet.json. It holds the device's secret", name=_TEXT),
    "Announced": _object(
        devices=_list(_object(id=_TEXT, name=_TEXT, adopted_as=_NAME, sensors=_list(_ANY_OBJECT)))
    ),
    "Adopted": _object(name=_TEXT, unheard=_NAME | {"description": "Why it cannot be heard yet"}),
    "AlertReports": _object(
        total=_COUNT,
        reports=_list(
            _object(
                **dict.fromkeys(("alert", "event", "text", "device"), _TEXT),
                sensor=_NAME,
                firing=_TRUTH,
                time_ms=_TIME,
            )
        ),
    ),
    "Posted": _object(stored=_COUNT, repeated=_COUNT),
    "Replay": _object(stored=_COUNT, refused=_COUNT),
}

_BOARDS = {
    "Terms": _object(
        "A number may also have `low` and `high`", type={"enum": ["bool", "int", "float", "str"]}
    ),
    "Controls": _object(
        commands=_map(_map(named("Terms"))),
        settings=_map({"allOf": [named("Terms"), _object(default={}, value={}, wanted={})]}),
        wanted_link=_ANY_OBJECT,
        is_stopped=_TRUTH,
        is_on_trial=_TRUTH,
        update=_or_null({"allOf": [named("Outcome"), _object(percent_sent=_or_null(_COUNT))]}),
    ),
    "Outcome": _object(
        outcome={"enum": ["done", "failed", "not delivered", "unknown", "waiting"]},
        result={"description": "What the command returned"},
        reason=_NAME,
        address=_or_null(_ADDRESS),
    ),
    "LogLine": _object(time_ms=_TIME, kind=_TEXT, text=_TEXT),
    "Log": _object(lines=_list(named("LogLine")), last_crash=_or_null(named("LogLine"))),
}

_READINGS = {
    "Reading": {
        "allOf": [
            _object(
                time=_TEXT | {"format": "date-time"},
                time_ms=_TIME,
                device=_NAME,
                sensor=_TEXT,
                type=_TEXT,
                text=_map(_TEXT) | {"description": 'As recorded, by channel; "" is the value'},
                unit=_NAME,
                clock=_NAME,
                content_address=_ADDRESS,
            ),
            _object(value=_VALUE, channels=_map(_VALUE)) | {"required": []},
        ]
    },
    "Readings": _object(readings=_list(named("Reading")), next_cursor=_NAME),
    "Rows": _list(
        _object(
            "It also has the other columns of an export, as texts",
            time=_TEXT | {"format": "date-time"},
            time_ms=_TIME,
            **dict.fromkeys(("device", "observer_id", "channel", "unit", "text"), _TEXT),
            value=_or_null(_NUMBER),
        )
    ),
    "Sensor": _object(
        device=_NAME,
        **dict.fromkeys(("observer_id", "unit", "observer_type", "subject", "namespace"), _TEXT),
        frame_id=_NAME,
        channels=_list(_TEXT),
        kind={"enum": list(KINDS)},
        valid=_or_null(_list(_or_null(_NUMBER))) | {"description": "Its low and its high end"},
    ),
    "Stats": _object(rows=_list(_object("It has the columns of `grainwire stats`", count=_COUNT))),
    "Sensors": _object(
        sensors=_list(
            {
                "allOf": [
                    named("Sensor"),
                    _object(latest=_or_null(named("Reading")), shares_id=_TRUTH),
                ]
            }
        )
    ),
    "Chart": _object(
        sensor=named("Sensor"),
        timezone=_TEXT,
        is_stores_timezone=_TRUTH,
        rolled_up=_or_null(_list(_TIME)) | {"description": "Where only hourly summaries remain"},
        channels=_list(
            _object(
                "A level has the columns of a series, with a reading beyond each end. Another kind"
                " has steps from `start_ms` to `end_ms`, with `increase`, `mean` or `states`",
                name=_TEXT,
                kind={"enum": list(KINDS)},
                **dict.fromkeys(("first_ms", "last_ms", "count"), _list(_COUNT)),
                gaps=_list(_list(_TIME)),
            )
        ),
    ),
    "Correction": _object(
        "One that has just been made also says how many `readings` it covers",
        **dict.fromkeys(("id", "action", "observer_id", "scale", "offset"), _TEXT),
        **dict.fromkeys(("device", "channel", "unit", "kind", "valid"), _NAME),
        **dict.fromkeys(("time_ms", "since_ms", "until_ms"), _or_null(_TIME)),
    ),
    "Corrections": _object(corrections=_list(named("Correction"))),
    "Series": _object(
        sensor=named("Sensor"),
        channels=_list(
            _object(
                "Columns of equal length, with an entry for each bucket that has readings. A"
                " counter or a total also has `increase`, and a state `states`, in seconds",
                name=_TEXT,
                **dict.fromkeys(("first_ms", "last_ms", "count"), _list(_COUNT)),
                **dict.fromkeys(("min", "max"), _list(_NUMBER)),
                mean=_list(_or_null(_NUMBER)) | {"description": "Null for angles that cancel out"},
                gaps=_list(_list(_TIME)) | {"description": "The times on each side of a gap"},
            )
        ),
    ),
}

_GRAINS = {
    "Grain": _object("An OMS grain, with full field names", type=_TEXT),
    "Grains": _object(
        results=_list(
            _object(
                content_address=_ADDRESS,
                grain=named("Grain"),
                score=_NUMBER,
                matched_fields=_list(_TEXT),
            )
        ),
        total=_COUNT,
        next_cursor=_NAME,
    ),
    "State": _object(
        superseded_by=_or_null(_ADDRESS),
        contradicted=_TRUTH,
        verification_status=_TEXT,
        signer=_NAME,
    ),
    "Held": _object(content_address=_ADDRESS, grain=named("Grain"), state=named("State")),
    "Stored": _object(content_addresses=_list(_ADDRESS)),
    "Seal": _object(
        subject=_TEXT,
        covers=_COUNT,
        digest=_HEX,
        entry=_COUNT,
        time_ms=_TIME,
        signer=_TEXT,
        signature=_or_null(_HEX),
        intact=_TRUTH,
    ),
    "Inspection": _object(
        **_BYTES,
        board=_or_null(_object(**_BYTES)),
        state=named("State"),
        history=_list(_ADDRESS),
        seal=_or_null(named("Seal")),
        provenance=_list(
            _object(content_address=_TEXT, type=_NAME, text=_TEXT, sources=_or_null(_list(_TEXT)))
        ),
    ),
}

_ROBOT = {
    "Map": _object(
        frames=_list(_TEXT),
        frame=_NAME,
        things=_list(_object(kind=_TEXT, text=_TEXT, x=_NUMBER, y=_NUMBER)),
        truncated=_TRUTH,
        is_total_exact=_TRUTH,
        elsewhere=_list(_TEXT),
    ),
    "Goals": _object(
        goals=_list(
            _object(address=_ADDRESS, description=_TEXT, state=_TEXT, parents=_list(_TEXT))
        ),
        rules=_list(_object(address=_ADDRESS, text=_TEXT, mode=_TEXT)),
    ),
    "Breaches": _object(
        breaches=_list(
            _object(address=_ADDRESS, time_ms=_TIME, text=_TEXT, device=_NAME, reading=_NAME)
        ),
        limits=_list(_object(rule=_HEX, limit=_TEXT, device=_NAME, state=_TEXT, why=_NAME)),
    ),
    "Trace": _object(address=_TEXT, children=_list(named("Trace"))),
    "Tools": _object(
        tools=_list(_object(name=_TEXT, description=_TEXT, parameters=_ANY_OBJECT, writes=_TRUTH))
    ),
    "Answer": _object(text=_TEXT, data=_ANY_OBJECT),
}

SCHEMAS = {
    "Error": _object(error=_TEXT, code=_NAME | {"description": "OMS's name for the fault"}),
    **_DEVICES,
    **_BOARDS,
    **_READINGS,
    **_GRAINS,
    **_ROBOT,
}


def document(operations: Iterable[Operation]) -> Json:
    paths: dict[str, Json] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _described(operation)
    error = {JSON: {"schema": named("Error")}}
    refusals = _REFUSALS | _OF_BODIES
    return {
        "openapi": "3.1.0",
        "info": {"title": "Grainwire", "version": __version__, "description": _ABOUT},
        "paths": paths,
        "components": {
            "schemas": SCHEMAS,
            "responses": {
                f"Status{status}": {"description": meaning, "content": error}
                for status, meaning in refusals.items()
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _described(operation: Operation) -> Json:
    returns = operation.returns
    content = {JSON: {"schema": named(returns)}} if returns in SCHEMAS else {returns: {}}
    content |= {kind: {} for kind in operation.also_returns}
    refusals = _REFUSALS | (_OF_BODIES if operation.takes else {})
    described: Json = {
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": [_parameter(one, operation.path) for one in operation.parameters],
        "security": [{"token": []}] if operation.writes else [{}, {"token": []}],
        "responses": {
            "200": {"description": "The answer", "content": content},
            **{status: {"$ref": f"#/components/responses/Status{status}"} for status in refusals},
        },
    }
    if operation.takes:
        bodies = {kind: {"schema": schema} for kind, schema in operation.takes.items()}
        described["requestBody"] = {"required": operation.writes, "content": bodies}
    return described


def _parameter(parameter: Parameter, path: str) -> Json:
    return {
        "name": parameter.name,
        "in": "path" if f"{{{parameter.name}}}" in path else "query",
        "required": parameter.required,
        "description": parameter.description,
        "schema": parameter.schema,
    }
