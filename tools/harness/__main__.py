import json
import logging
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from grainwire import GrainwireError
from grainwire.consolidation import ModelError
from grainwire.memory.models.served import ChatClient, client_named, embedder_named

from . import locomo, replay, report, scenes, walk
from .options import build_parser
from .trial import Trial

Evaluation = Callable[[Trial], list[dict[str, Any]]]
_READY = [{"role": "user", "content": "Reply with one word: ready"}]


def _client(name: str | None, options: Namespace) -> ChatClient | None:
    """Tried at once, so that a wrong name or address costs a second and not the whole run."""
    if not name:
        return None
    named = partial(client_named, name, options.url, timeout=options.timeout)
    try:
        (client := named(temperature=0.0)).chat(_READY)
    except ModelError as error:
        if "temperature" not in str(error):
            raise
        logging.getLogger("harness").warning("%s takes no temperature, so runs will differ", name)
        (client := named()).chat(_READY)
    return client


def _walk(options: Namespace) -> Evaluation:
    if options.db_path and (options.db_path.exists() or len(options.ablation) > 1):
        raise GrainwireError("--db-path takes a file that is not there yet, and one ablation")
    route = (options.env, options.steps, options.vlm_every, options.seed)
    return partial(walk.evaluate, walk.Walk(*route, _client(options.vlm, options), options.db_path))


def _replay(options: Namespace) -> Evaluation:
    is_locomo = options.command == "locomo"
    if not options.llm and (options.judge or not is_locomo):
        raise GrainwireError("there are no answers to judge without an agent: give --llm")
    recordings = (locomo if is_locomo else scenes).read(options.data_dir.expanduser())
    recordings = recordings[: options.max_samples]
    for recording in recordings:
        asked, most = recording.queries, options.max_questions
        if most and most < len(asked):  # they are sorted by category, so not the first few
            asked[:] = [asked[number * len(asked) // most] for number in range(most)]
    judge = _client(options.judge or (None if is_locomo else options.llm), options)
    return lambda trial: [r for found in recordings for r in replay.evaluate(found, trial, judge)]


def _run(options: Namespace) -> int:
    evaluate = _walk(options) if options.command == "walk" else _replay(options)
    llm = _client(options.llm, options)
    embedder = embedder_named(options.embedder, options.embedder_url)
    if embedder:
        embedder.embed(["ready"])
    trial = Trial(
        options.package,
        embedder=embedder,
        llm=llm,
        writer=None if options.extractive else llm,
        archives=options.archive,
        most_steps=options.agent_steps,
    )
    found = {a.name: report.summary(evaluate(replace(trial, ablation=a))) for a in options.ablation}
    if options.json:
        settings = {name: value for name, value in vars(options).items() if name != "ablation"}
        whole = {"version": report.VERSION, "settings": settings, "ablations": found}
        print(json.dumps(whole, indent=1, default=str))
    else:
        print(report.table(found))
    errors = [q["error"] for part in found.values() for q in part["questions"] if q.get("error")]
    if errors:
        raise GrainwireError(f"a model failed on {len(errors)} questions; first: {errors[0]}")
    return 0


def main(arguments: list[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("harness").setLevel(logging.DEBUG if options.verbose else logging.INFO)
    try:
        return _run(options)
    except (GrainwireError, OSError) as error:
        print(f"harness: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
