"""The harness's command line."""

import argparse
from pathlib import Path
from typing import Any

from grainwire.cli.parser import count, seconds

from .trial import ABLATIONS, Ablation
from .walk import Walk

_MODEL = "ollama:MODEL, openai:MODEL or gemini:MODEL"


def _positive(text: str) -> int:
    if not count(text):
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def _ablations(text: str) -> list[Ablation]:
    names = list(ABLATIONS) if text == "all" else [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in ABLATIONS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(ABLATIONS)}")
    return [ABLATIONS[name] for name in dict.fromkeys(names)]


def _command(commands: Any, name: str, summary: str) -> Any:
    add = commands.add_parser(name, help=summary, description=summary).add_argument
    add("--llm", metavar="MODEL", help=f"the agent, and the writer of gists: {_MODEL}")
    add("--url", help="the server of the language models, if not the usual one")
    add("--timeout", metavar="SECONDS", type=seconds, default=120, help="for one call of a model")
    add("--embedder", default="none", help=f"none (the default), minilm, minilm:FOLDER, {_MODEL}")
    add("--embedder-url", metavar="URL", help="its server, if not the usual one")
    add("--extractive", action="store_true", help="write gists without the language model")
    add("--archive", action="store_true", help="call maintenance() after every episode")
    add("--agent-steps", metavar="N", type=_positive, default=4, help="tool calls a question")
    names = f"all, or some of {','.join(ABLATIONS)}"
    add("--ablation", metavar="NAMES", type=_ablations, default="full", help=names)
    add("--package", choices=["grainwire", "emem"], default="grainwire", help="whose memory")
    add("--json", action="store_true", help="a report with every answer, and not a table")
    add("-v", "--verbose", action="store_true", help="log every observation and question")
    return add


def _replay_command(commands: Any, name: str, summary: str) -> Any:
    add = _command(commands, name, summary)
    add("--data-dir", metavar="DIR", type=Path, required=True, help="your copy of the data set")
    add("--max-samples", metavar="N", type=_positive, help="conversations or scenes")
    add("--max-questions", metavar="N", type=_positive, help="of each, spread evenly")
    add("--judge", metavar="MODEL", help="marks answers from 1 to 5 (eMEM-Bench's default: --llm)")
    return add


def build_parser() -> argparse.ArgumentParser:
    description = "How well a memory serves a language model."
    parser = argparse.ArgumentParser(prog="python -m harness", description=description)
    commands = parser.add_subparsers(dest="command", required=True)
    add, usual = _command(commands, "walk", "walk through MiniGrid, then answer questions"), Walk()
    add("--env", metavar="NAME", default=usual.environment, help="default: %(default)s")
    add("--steps", metavar="N", type=_positive, default=usual.steps, help="default: %(default)s")
    add("--vlm", metavar="MODEL", help="describes the view (default: the grid's state does)")
    add("--vlm-every", metavar="N", type=_positive, default=usual.look_every, help="steps a look")
    add("--seed", type=count, default=usual.seed, help="of the world, the walk and the body")
    add("--db-path", metavar="FILE", type=Path, help="keep the memory in this new file")
    _replay_command(commands, "locomo", "replay LoCoMo's conversations")
    _replay_command(commands, "emem-bench", "replay scenes in eMEM-Bench's layout")
    return parser
