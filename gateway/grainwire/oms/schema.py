"""What each type of grain must hold (OMS §8, §19.3, §25 to §27)."""

from collections.abc import Callable
from itertools import repeat
from typing import Any

from .errors import GrainError, brief
from .fields import INDEX_FIELDS, NESTED, NOT_ELIDABLE, Field, fields_of, standard_type

Fields = dict[str, Any]

_KINDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "text": ("a string", lambda v: isinstance(v, str)),
    "claim": ("a string or a map", lambda v: isinstance(v, (str, dict))),
    "share": ("a float", lambda v: isinstance(v, float)),
    "float": ("a float", lambda v: isinstance(v, float)),
    "int": ("an integer", lambda v: type(v) is int),
    "count": ("an integer", lambda v: type(v) is int),
    "time": ("epoch milliseconds, as an integer", lambda v: type(v) is int),
    "bool": ("true or false", lambda v: isinstance(v, bool)),
    "map": ("a map", lambda v: isinstance(v, dict)),
    "array": ("an array", lambda v: isinstance(v, list)),
    "texts": ("an array of strings", lambda v: _array_of(str, v)),
    "maps": ("an array of maps", lambda v: _array_of(dict, v)),
    "any": ("anything", lambda v: True),
}

# The kinds of which any value of this type will do.
_SUFFICIENT = {"text": str, "claim": str, "int": int, "time": int, "bool": bool, "map": dict}

_REQUIRED = {
    "fact": "subject relation object confidence",
    "state": "context",
    "observation": "observer_id observer_type",
    "goal": "description goal_state",
    "consensus": "participating_observers threshold agreement_count dissent_count",
    "consent": "subject_did grantee_did scope is_withdrawal",
    "skill": "name description",
    "recommendation": "target_ref analyzer summary dedup_key",
    "trigger": "kind workflow",
}
_TOOL_PHASES = {
    "definition": "tool_name tool_description input_schema",
    "call": "tool_name input",
    "result": "tool_call_id content is_error derived_from",
    None: "tool_name input content is_error",
}
_TRIGGER_KINDS = {
    "interval": "interval_secs",
    "polling": "interval_secs",
    "schedule": "cron",
    "once": "at_ms",
    "memory": "predicate",
    "composite": "predicate members",
    "webhook": "",
    "manual": "",
}
_CLOSED = {
    "goal_state": ("active", "satisfied", "failed", "suspended"),
    "observation_mode": ("passive", "active", "reflective", "real_time"),
    "observation_scope": ("point", "interval", "session", "longitudinal"),
    "tool_phase": ("definition", "call", "result"),
}
_MAY_BE_EMPTY = ("object", "content")


def _array_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(map(isinstance, value, repeat(kind)))


def _require(fields: Fields, names: str) -> None:
    for name in names.split():
        if fields.get(name):
            continue
        if name in fields.get("_elided", ()) and name not in NOT_ELIDABLE:
            continue
        if name not in fields:
            raise GrainError("ERR_SCHEMA", f"missing required field: {name}")
        if fields[name] == "" and name not in _MAY_BE_EMPTY:
            raise GrainError("ERR_EMPTY", f"{name} is empty")


def _check_kinds(fields: Fields, table: dict[str, Field]) -> None:
    for name, value in fields.items():
        if name not in table:
            continue
        if _SUFFICIENT.get(kind := table[name].kind) is type(value):
            continue
        wanted, fits = _KINDS[kind]
        if not fits(value):
            raise GrainError("ERR_SCHEMA", f"{name} must be {wanted}, not {brief(value)}")
        if kind == "share" and not 0 <= value <= 1:
            raise GrainError("ERR_RANGE", f"{name} must be from 0 to 1, not {value}")
        if kind == "count" and value < 0:
            raise GrainError("ERR_RANGE", f"{name} must not be negative")
        if name in NESTED:
            for item in value:
                _check_kinds(item, NESTED[name])


def _check_event(fields: Fields) -> None:
    if "content_blocks" in fields or {"subject", "relation", "object"} <= fields.keys():
        return
    _require(fields, "content")
    if not fields["content"]:
        raise GrainError("ERR_EMPTY", "content is empty")


def _check_workflow(fields: Fields) -> None:
    if "steps" in fields and not fields.get("nodes"):  # the list form, from before OMS 1.6
        if not (_array_of(str, fields["steps"]) and fields["steps"]):
            raise GrainError("ERR_SCHEMA", "steps must be an array of strings, not empty")
        return
    _require(fields, "nodes")
    nodes = set(fields["nodes"])
    if not nodes:
        raise GrainError("ERR_EMPTY", "nodes is empty")
    if len(nodes) < len(fields["nodes"]):
        raise GrainError("ERR_SCHEMA", "nodes must be unique")
    ends = [edge.get(end) for edge in fields.get("edges", ()) for end in ("src", "dst")]
    for node in (*ends, *fields.get("bindings", ()), *fields.get("retries", ())):
        if node not in nodes:
            raise GrainError("ERR_SCHEMA", f"{brief(node)} is not one of the workflow's nodes")


def _check_tool(fields: Fields) -> None:
    if fields.get("execution_mode") == "code_exec":
        _require(fields, "code")
    elif fields["type"] != "tool" and "arguments" in fields:  # the older spelling of input
        _require(fields, "tool_name")
    else:
        _require(fields, _TOOL_PHASES[fields.get("tool_phase")])


def _check_consent(fields: Fields) -> None:
    if fields["is_withdrawal"]:
        _require(fields, "prior_consent")


def _check_recommendation(fields: Fields) -> None:
    if len({"proposal_cal", "proposal_edit", "proposal_data"} & fields.keys()) != 1:
        raise GrainError("ERR_SCHEMA", "a recommendation has exactly one proposal field")


def _check_trigger(fields: Fields) -> None:
    kind = fields["kind"]
    if kind not in _TRIGGER_KINDS:
        raise GrainError("ERR_SCHEMA", f"{brief(kind)} is not a kind of trigger")
    _require(fields, _TRIGGER_KINDS[kind])
    if kind in ("interval", "polling") and not fields["interval_secs"]:
        raise GrainError("ERR_RANGE", "interval_secs must be positive")
    if kind == "composite" and len(fields["members"]) < 2:
        raise GrainError("ERR_SCHEMA", "a composite trigger has at least two members")


_RULES = {
    "event": _check_event,
    "workflow": _check_workflow,
    "tool": _check_tool,
    "consent": _check_consent,
    "recommendation": _check_recommendation,
    "trigger": _check_trigger,
}


def check(fields: Fields) -> None:
    """Check a grain of a standard type, given with full field names."""
    type_name = standard_type(fields["type"]) or ""
    _check_kinds(fields, fields_of(type_name))
    for name in INDEX_FIELDS.intersection(fields):
        raise GrainError("ERR_SCHEMA", f"{name} is kept by a store, and cannot be in a grain")
    for name, values in _CLOSED.items():
        if name in fields and fields[name] not in values:
            raise GrainError("ERR_SCHEMA", f"{name} must be one of {', '.join(values)}")
    _require(fields, "created_at " + _REQUIRED.get(type_name, ""))
    if type_name in _RULES and "_elided" not in fields:
        _RULES[type_name](fields)
