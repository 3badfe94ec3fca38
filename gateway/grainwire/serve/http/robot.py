"""The robot's side of the store: its map, its goals and traces, and the tools for models.

What they need is loaded on first use, since the memory brings numpy.
"""

from .operation import ADDRESS, API, Call, Json, Operation


def _goals(call: Call) -> Json:
    from ...mission.goals import list_goals
    from ...mission.rules import list_rules

    return {"goals": list_goals(call.folder), "rules": list_rules(call.folder)}


def _trace(call: Call) -> Json:
    from ...mission.tracing import trace

    return trace(call.folder, call.given["address"])


def operations(place: str) -> tuple[Operation, ...]:
    return (
        Operation(
            "listGoals", f"{API}/goals", "Every goal, and the rules in force", _goals, "Goals"
        ),
        Operation(
            "traceGrain",
            f"{API}/traces/{{address}}",
            "The tree of a grain's causes, down to the boards' own bytes",
            _trace,
            "Trace",
            (ADDRESS,),
        ),
    )
