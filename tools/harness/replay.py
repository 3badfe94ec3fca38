"""Plays a recording into a fresh memory, and scores the answers to its questions."""

import logging
from typing import Any

from grainwire.consolidation import ModelError
from grainwire.memory.models.served import ChatClient

from .agent import ReactAgent
from .recording import Query, Recording
from .scores import by_tokens, judged
from .trial import Clock, Trial

log = logging.getLogger("harness")


def evaluate(
    recording: Recording, trial: Trial, judge: ChatClient | None = None
) -> list[dict[str, Any]]:
    """With no language model in the trial, only the retrieval of evidence is scored."""
    log.info("%s, %s: %d questions", recording.name, trial.ablation.name, len(recording.queries))
    clock, records = Clock(), []
    with trial.memory(clock) as memory:
        labels = _play(recording, memory, trial, clock)
        agent = ReactAgent(memory, trial, clock.now) if trial.llm else None
        for query in recording.queries:
            record = _answer(query, agent, judge) if agent else {"scores": {}}
            if query.evidence:
                found = memory.store.semantic_search(query.text, n_results=10)
                hit = any(labels.get(node.id) in query.evidence for node in found)
                record["scores"]["hit_at_10"] = float(hit)
            log.log(logging.INFO if agent else logging.DEBUG, "%s %s", query.text, record["scores"])
            asked = {"question": query.text, "category": query.category, "right": query.answer}
            records.append({"sample": recording.name, **asked, **record})
    return records


def _play(recording: Recording, memory: Any, trial: Trial, clock: Clock) -> dict[str, str]:
    """Returns each observation's label, by its id."""
    labels = {}
    for name, moments in recording.episodes.items():
        if not moments:
            continue
        clock.now = moments[0].time
        memory.start_episode(name)
        for moment in moments:
            clock.now = moment.time
            add = memory.add_body_state if moment.is_body else memory.add
            where = dict(zip("xyz", moment.position, strict=False))
            layer = trial.ablation.layer(moment.layer)
            added = add(moment.text, layer_name=layer, timestamp=moment.time, **where)
            labels[added] = moment.label
        trial.end_episode(memory)
    return labels


def _answer(query: Query, agent: ReactAgent, judge: ChatClient | None) -> dict[str, Any]:
    run = agent.run(query.text)
    scores = by_tokens(run.answer, query.answer)
    if query.tools:
        scores["tool_choice"] = run.used_first(query.tools)
    if judge and query.answer is not None:
        try:
            scores["judge"] = judged(judge, query.text, run.answer, query.answer)
        except ModelError as error:
            run.error = str(error)
    return {"scores": scores | {"seconds": run.seconds}, **run.record()}
