"""A walk through MiniGrid into a memory, and then eight questions about it."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from grainwire.memory.models.served import ChatClient

from .agent import ReactAgent, Run
from .body import Body
from .grid import Cell, Grid
from .questions import Glance, Question, questions_about
from .trial import Clock, Trial

_START = 1_780_000_000.0  # fixed, so that a seed gives the same prompts in every run
_STEP_SECONDS = 2.0
_EPISODE_STEPS = 50
_PROMPTS = {
    "description": "This is a robot's view of a grid world. Name the objects in it, with their "
    "colours, in one or two sentences.",
    "place": "This is a robot's view of a grid world. In two or three words, what kind of place?",
}

log = logging.getLogger("harness")


class Walk(NamedTuple):
    environment: str = "MiniGrid-KeyCorridorS4R3-v0"
    steps: int = 100
    look_every: int = 5
    seed: int = 0
    vlm: ChatClient | None = None
    keep: Path | None = None


def evaluate(walk: Walk, trial: Trial) -> list[dict[str, Any]]:
    clock, grid, body = Clock(), Grid(walk.environment, walk.seed), Body(walk.seed)
    clock.now = _START
    glances = []
    known: set[tuple[str, Cell]] = set()
    with trial.memory(clock, walk.keep) as memory:
        for first in range(0, walk.steps, _EPISODE_STEPS):
            episode = f"patrol {first // _EPISODE_STEPS + 1}"
            log.info("episode %s", episode)
            memory.start_episode(episode)
            last = min(first + _EPISODE_STEPS, walk.steps) - 1
            for step in range(first, last + 1):
                clock.now += _STEP_SECONDS
                for layer, text in body.step(grid.step()).items():
                    layer = trial.ablation.layer(layer)
                    memory.add_body_state(text, layer, *grid.cell, timestamp=clock.now)
                if step % walk.look_every == 0 or step == last:
                    place = _look(memory, grid, walk.vlm, trial, clock.now)
                    for thing in () if walk.vlm else grid.in_sight():
                        if (thing.name, thing.cell) not in known:
                            known.add((thing.name, thing.cell))
                            memory.add_entity(thing.name, *thing.cell, entity_type=thing.kind)
                    glances.append(Glance(clock.now, episode, grid.cell, place, grid.in_sight()))
            trial.end_episode(memory)
        questions = questions_about(glances, body.percent)
        return [_ask(question, memory, trial, clock.now) for question in questions]


def _look(memory: Any, grid: Grid, vlm: ChatClient | None, trial: Trial, now: float) -> str:
    """Returns what the place was called."""
    if vlm:
        png = grid.picture()
        texts = {
            layer: vlm.chat([{"role": "user", "content": prompt}], png=png) or "nothing"
            for layer, prompt in _PROMPTS.items()
        }
    else:
        texts = {"description": grid.description(), "place": grid.place}
    log.debug("at %s: %s", grid.cell, texts)
    for layer, text in texts.items():
        memory.add(text, *grid.cell, timestamp=now, layer_name=trial.ablation.layer(layer))
    return texts["place"]


def _ask(question: Question, memory: Any, trial: Trial, now: float) -> dict[str, Any]:
    scores = {}
    if trial.llm:
        run = ReactAgent(memory, trial, now).run(question.text)
        scores["tool_choice"] = run.used_first(question.tools)
    else:  # the call that a good agent would make, or a search where that tool is taken away
        unlayered = {k: v for k, v in question.arguments.items() if k != "layer"}
        run = Run()
        call = question.tools[0], question.arguments if trial.ablation.has_layers else unlayered
        if not trial.ablation.allows(call[0]):
            call = ("semantic_search", {"query": question.text})
        run.answer = run.call(memory, "", *call)
        run.seconds = run.tool_seconds
    scores |= {"relevance": question.relevance(run.answer), "seconds": run.seconds}
    log.info("%s %s", question.text, scores)
    return {"question": question.text, "scores": scores, **run.record()}
