"""The OpenAPI document, made from the operations themselves."""

from collections.abc import Iterable

from grainlet import __version__

from .operation import JSON, Json, Operation, Parameter
from .schemas import SCHEMAS, named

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
