"""A tool for a language model: its schema, forgiving arguments, and an answer as text and data."""

import difflib
import json
import numbers
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from .oms.errors import ArgumentError, GrainwireError, brief

Schema = Mapping[str, Any]

IGNORED = "?"
MAX_TEXT = 65_536  # characters in one argument, or in all of them as JSON
_NOTHING = ("", "null", "none")  # what models write for an argument that they mean to leave out
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SYNONYMS = (
    ("n_results", "last_n", "limit", "k", "top_k", "n", "max_results", "num_results"),
    ("query", "concept", "q"),
    ("layer", "layers", "layer_name"),
    ("radius", "spatial_radius"),
    ("x", "near_x"),
    ("y", "near_y"),
    ("time_after", "last_seen_after", "since", "after"),
    ("time_before", "until", "before"),
)
_KINDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
}


class Answer(NamedTuple):
    """A tool's answer, as `text` for a model and as `data` for a program."""

    text: str
    data: dict[str, Any]  # fit for JSON

    @property
    def failed(self) -> bool:
        """Whether the call was refused. `text` then says what to send instead."""
        return "error" in self.data

    @classmethod
    def refusal(cls, message: str) -> "Answer":
        """For this package: an answer that has failed."""
        return cls(message, {"error": message})


class Tool:
    """A tool for a language model, from `SpatioTemporalMemory.tools`.

    It takes what a model plainly meant: "3" for 3, "a, b" for a list, "null" or "" for nothing, and
    `limit`, `top_k` or `since` for the parameter with that meaning.
    """

    def __init__(
        self,
        name: str,
        description: str,
        parameters: Schema,
        call: Callable[[dict[str, Any]], Answer],
        writes: bool = False,
        unlisted: Schema | None = None,
    ) -> None:
        """`call` is given checked arguments: every property, with its default or None if left out.

        `unlisted` are properties that it accepts and does not advertise. If they include IGNORED,
        `call` lists there the keys that are nothing like a parameter, and does not refuse them.
        Only a model's call has that key.
        """
        self.name = name
        self.description = description
        self.parameters = parameters
        self.writes = writes
        self._answer = call
        properties = {**parameters.get("properties", {}), **(unlisted or {})}
        self._accepted = {**parameters, "properties": properties}

    def run(self, arguments: object) -> Answer:
        """Call it, and raise on bad arguments.

        This is for a program's own call, so it ignores no unknown key.
        """
        given = coerce(self._accepted, arguments)
        if ignored := given.pop(IGNORED, None):
            raise _unknown(ignored[0], self.parameters["properties"])
        return self._answer(given)

    def call(self, arguments: object = None) -> Answer:
        """Call it, and put any error in the answer.

        It takes a dict or its JSON.
        """
        try:
            return self._answer(coerce(self._accepted, arguments))
        except GrainwireError as error:
            return Answer.refusal(f"Error in {self.name}: {error}")

    def definition(self) -> dict[str, Any]:
        """Return its schema, in OpenAI's form."""
        parameters = json.loads(json.dumps(self.parameters))
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


def schema(*required: str, **properties: Schema) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required)}


def parameter(kind: str, description: str, **more: Any) -> dict[str, Any]:
    """`more` may hold `default`, `enum`, `minimum`, `maximum` and `items`."""
    return {"type": kind, "description": description, **more}


def dispatch(tools: Iterable[Tool], name: str, arguments: object) -> Answer:
    tool = next((tool for tool in tools if tool.name == name), None)
    return tool.call(arguments) if tool else Answer.refusal(f"Unknown tool: {str(name)[:80]}")


def coerce(parameters: Schema, arguments: object) -> dict[str, Any]:
    """What a model plainly meant, in the schema's types. Raises ArgumentError otherwise."""
    given = _mapping(arguments)
    properties = parameters.get("properties", {})
    required = parameters.get("required", ())
    found = {name: rule.get("default") for name, rule in properties.items()}
    for name, value in given.items():
        if value is None:
            continue
        if isinstance(value, str):
            if len(value) > MAX_TEXT:
                raise ArgumentError(f"{brief(name)} is longer than {MAX_TEXT} characters")
            if name not in required and value.strip().lower() in _NOTHING:
                continue
        if name in properties and name != IGNORED:
            found[name] = _value(name, properties[name], value)
        elif meant := _synonym(name, properties, given):
            found[meant] = _value(meant, properties[meant], value)
        elif IGNORED in properties and not _closest(name, properties):
            found[IGNORED] = [*(found[IGNORED] or ()), name]
        else:
            raise _unknown(name, properties)
    if missing := [name for name in required if found[name] is None]:
        raise ArgumentError(f"give {' and '.join(missing)}")
    return found


def _mapping(arguments: object) -> Mapping[Any, Any]:
    for _ in range(2):  # some clients encode them twice
        if isinstance(arguments, str | bytes):
            if len(arguments) > MAX_TEXT:
                raise ArgumentError(f"the arguments are longer than {MAX_TEXT} characters")
            try:
                arguments = json.loads(arguments) if arguments.strip() else None
            except (ValueError, RecursionError):
                break
    if arguments is not None and not isinstance(arguments, Mapping):
        raise ArgumentError(f"the arguments are one JSON object, not {brief(arguments)}")
    return arguments or {}


def _synonym(name: object, properties: Schema, given: Mapping[Any, Any]) -> str | None:
    """The parameter for which `name` is a usual other word."""
    for words in _SYNONYMS:
        fitting = [word for word in words if word in properties]
        if name in words and len(fitting) == 1 and fitting[0] not in given:
            return fitting[0]
    return None


def _closest(name: object, properties: Schema) -> str | None:
    return next(iter(difflib.get_close_matches(str(name)[:80], properties, 1, 0.7)), None)


def _unknown(name: object, properties: Schema) -> ArgumentError:
    hint = f" Did you mean {close}?" if (close := _closest(name, properties)) else ""
    known = ", ".join(other for other in properties if other != IGNORED) or "none"
    return ArgumentError(f"{brief(name)} is not a parameter.{hint} It takes: {known}")


def _value(name: str, rule: Schema, value: Any) -> Any:
    kind = str(rule.get("type"))
    if kind not in _READERS:
        return value
    try:
        found = _READERS[kind](value)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise ArgumentError(f"{name} must be {_KINDS[kind]}, not {brief(value)}") from None
    if kind == "array":
        return [_value(f"each of {name}", rule.get("items", {}), item) for item in found]
    if "enum" in rule:
        choices = {str(choice).lower(): choice for choice in rule["enum"]}
        if (found := choices.get(str(found).strip().lower())) is None:
            raise ArgumentError(f"{name} must be one of: {', '.join(choices)}")
    if "minimum" in rule and found < rule["minimum"]:
        raise ArgumentError(f"{name} must be at least {rule['minimum']}")
    if "maximum" in rule and found > rule["maximum"]:
        raise ArgumentError(f"{name} must be at most {rule['maximum']}")
    return found


def _string(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise TypeError
    return str(value).encode(errors="replace").decode()


def _number(value: Any) -> float:
    if isinstance(value, bool) or not abs(number := float(value)) < 2**62:
        raise ValueError
    return number


def _integer(value: Any) -> int:
    if not (number := _number(value)).is_integer():
        raise ValueError
    return value if isinstance(value, int) else int(number)


def _boolean(value: Any) -> bool:
    if (found := _TRUTHS.get(str(value).strip().lower())) is None:
        raise ValueError
    return found


def _array(value: Any) -> list[Any]:
    if isinstance(value, str):
        is_json = value.lstrip().startswith("[")
        value = json.loads(value) if is_json else [part.strip() for part in value.split(",")]
    if isinstance(value, Mapping):
        raise TypeError
    return list(value) if isinstance(value, Iterable) else [value]


def _object(value: Any) -> dict[str, Any]:
    return dict(_mapping(value))


_READERS: dict[str, Callable[[Any], Any]] = {
    "string": _string,
    "number": _number,
    "integer": _integer,
    "boolean": _boolean,
    "array": _array,
    "object": _object,
}
