"""A ReAct agent: think, call one of the memory's tools, read what it says, and again.

Each decision is asked for as JSON of a schema, so a model needs no training in function calls.
"""

import json
import time
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, NamedTuple

from grainwire import GrainwireError
from grainwire.consolidation import ModelError
from grainwire.memory.models.language import json_objects
from grainwire.memory.models.served import Message

from .trial import Trial

_DONE = "answer"
_RESULT_CHARACTERS = 2500
_ROLE = """You are a robot. You answer questions by looking things up in your memory with tools.
It is now {now} UTC. Your tools:
{tools}"""
_CHOOSE = """Question: {question}
Which tool helps most? Reply with JSON: {{"thought": one short sentence, "tool": its name}}."""
_ENOUGH = f' If the results so far settle the question, the tool is "{_DONE}".'
_FILL = """Give the arguments of {tool} as JSON. Leave out all that the question does not call for.
{parameters}"""
_ANSWER = """It is now {now} UTC. You are a robot, and looked these up in your memory.

{results}

Question: {question}
Answer in as few words as will do. If the results do not say, reply: No information available."""


class Step(NamedTuple):
    thought: str
    tool: str
    arguments: dict[str, Any]
    result: str

    def __str__(self) -> str:
        shown = self.result[:_RESULT_CHARACTERS]
        return f"Result of {self.tool} {json.dumps(self.arguments)}:\n{shown}"


@dataclass
class Run:
    answer: str = ""
    steps: list[Step] = field(default_factory=list)
    seconds: float = 0.0
    tool_seconds: float = 0.0
    error: str | None = None

    def call(self, memory: Any, thought: str, tool: str, arguments: dict[str, Any]) -> str:
        started = time.perf_counter()
        try:
            result = str(memory.dispatch_tool_call(tool, dict(arguments)))
        except Exception as error:  # eMEM raises on arguments that it cannot read
            result = f"Error: {error}"
        self.tool_seconds += time.perf_counter() - started
        self.steps.append(Step(thought, tool, arguments, result))
        return result

    def used_first(self, tools: tuple[str, ...]) -> float:
        return float(bool(self.steps) and self.steps[0].tool in tools)

    def record(self) -> dict[str, Any]:
        return vars(self) | {"steps": [step._asdict() for step in self.steps]}


class ReactAgent:
    def __init__(self, memory: Any, trial: Trial, now: float) -> None:
        if trial.llm is None:
            raise GrainwireError("the agent needs a language model: give --llm")
        self._memory = memory
        self._llm = trial.llm
        self._most_steps = trial.most_steps
        functions = [definition["function"] for definition in memory.get_tool_definitions()]
        self._tools = {f["name"]: f for f in functions if trial.ablation.allows(f["name"])}
        listing = "\n".join(f"- {name}: {f['description']}" for name, f in self._tools.items())
        self._now = f"{datetime.fromtimestamp(now, timezone.utc):%Y-%m-%d %H:%M}"
        self._role = _ROLE.format(now=self._now, tools=listing)

    def run(self, question: str) -> Run:
        """A model that fails costs this question, and not the whole evaluation."""
        run, started = Run(), time.perf_counter()
        history: list[Message] = [{"role": "system", "content": self._role}]
        try:
            for _ in range(self._most_steps):
                if not self._act(question, history, run):
                    break
            # Asked afresh: after turns of JSON, a small model answers with more JSON.
            results = "\n\n".join(map(str, run.steps))
            request = _ANSWER.format(now=self._now, results=results, question=question)
            run.answer = self._llm.chat([_user(request)])
        except ModelError as error:
            run.error = str(error)
        run.seconds = time.perf_counter() - started
        return run

    def _act(self, question: str, history: list[Message], run: Run) -> bool:
        """False once the model has enough, or goes round in a circle."""
        names = [*self._tools, _DONE] if run.steps else list(self._tools)
        properties = {"thought": {"type": "string", "maxLength": 160}, "tool": {"enum": names}}
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        request = _CHOOSE.format(question=question) + (_ENOUGH if run.steps else "")
        turn = [_user(request)]
        choice = self._decide(history, turn, schema)
        tool = str(choice.get("tool"))
        if tool == _DONE:
            return False
        if tool not in self._tools:  # from a server that ignores schemas
            history += [*turn, _user(f"Reply with JSON that names one of: {', '.join(names)}")]
            return True
        parameters = self._tools[tool]["parameters"]
        turn.append(_user(_FILL.format(tool=tool, parameters=json.dumps(parameters))))
        arguments = self._decide(history, turn, parameters)
        if any((step.tool, step.arguments) == (tool, arguments) for step in run.steps):
            return False
        run.call(self._memory, str(choice.get("thought", "")), tool, arguments)
        history += [*turn[:2], _user(str(run.steps[-1]))]
        return True

    def _decide(
        self, history: list[Message], turn: list[Message], schema: dict[str, Any]
    ) -> dict[str, Any]:
        reply = self._llm.chat([*history, *turn], schema)
        turn.append({"role": "assistant", "content": reply})
        return next(json_objects(reply), {})


def _user(content: str) -> Message:
    return {"role": "user", "content": content}
