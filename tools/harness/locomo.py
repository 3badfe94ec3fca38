"""Reads LoCoMo (Maharana et al., 2024). It is for non-commercial use, so the user brings it.

Its folder has locomo10.json, locomo.json or locomo10.zip, perhaps under data/, or a numbered file
for each conversation.
"""

import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

from grainwire import GrainwireError

from .recording import Moment, Query, Recording, read_json

_KINDS = ("multi-hop", "temporal", "open-domain", "single-hop", "adversarial")
_CATEGORIES = {str(number): kind for number, kind in enumerate(_KINDS, 1)}
_TURN_SECONDS = 30
_LABEL = re.compile(r"D:?(\d+):0*(\d+)")  # some are written "D8:6; D9:17" or "D30:05"


def read(folder: Path) -> list[Recording]:
    """From one file of all conversations, or a file each, zipped or not, here or under data/."""
    recordings = []
    for path, content in _files(folder):
        recordings += read_json(path, content, partial(_conversations, path.stem))
    if not recordings:
        raise GrainwireError(f"{folder} has no locomo10.json, locomo.json or locomo10.zip")
    return recordings


def _files(folder: Path) -> Iterator[tuple[Path, bytes]]:
    places = [folder] if folder.is_file() else []
    for parent in (folder, folder / "data"):
        places += [parent / name for name in ("locomo10.json", "locomo.json", "locomo10.zip")]
    found = next((path for path in places if path.is_file()), None)
    if found and found.suffix == ".zip":
        try:
            with zipfile.ZipFile(found) as archive:
                for name in sorted(archive.namelist()):
                    if name.endswith(".json") and not Path(name).name.startswith("."):
                        yield found / name, archive.read(name)
        except zipfile.BadZipFile as error:
            raise GrainwireError(f"{found} cannot be read: {error}") from None
    else:
        for path in [found] if found else sorted(folder.rglob("[0-9]*.json")):
            yield path, path.read_bytes()


def _conversations(stem: str, content: Any) -> list[Recording]:
    if isinstance(content, dict):
        return [_conversation(stem, content)]
    return [_conversation(str(number), sample) for number, sample in enumerate(content)]


def _conversation(name: str, sample: dict[str, Any]) -> Recording:
    talk = sample.get("conversation", sample)
    numbers = sorted(int(key[8:]) for key in talk if re.fullmatch(r"session_\d+", key))
    if not numbers:
        raise KeyError("session_1")
    episodes = {f"session {number}": _session(talk, f"session_{number}") for number in numbers}
    labels = {moment.label for moments in episodes.values() for moment in moments}
    queries = [_query(pair, labels) for pair in sample.get("qa_pairs") or sample["qa"]]
    return Recording(str(sample.get("sample_id", name)), episodes, queries)


def _session(talk: dict[str, Any], key: str) -> list[Moment]:
    start = datetime.strptime(talk[f"{key}_date_time"].strip(), "%I:%M %p on %d %B, %Y")
    moments = []
    for number, turn in enumerate(talk[key]):
        text = f"{turn['speaker']}: {turn['text']}"
        if turn.get("blip_caption"):
            text += f" (shares {turn['blip_caption']})"
        time = start.replace(tzinfo=timezone.utc).timestamp() + number * _TURN_SECONDS
        moments.append(Moment(text, time, turn["speaker"], label=turn["dia_id"]))
    return moments


def _query(pair: dict[str, Any], labels: set[str]) -> Query:
    written = str(pair.get("category") or "")
    category = _CATEGORIES.get(written, written)
    named = [f"D{a}:{b}" for a, b in _LABEL.findall(str(pair.get("evidence", "")))]
    answer = None if category == "adversarial" else str(pair["answer"])
    return Query(pair["question"], answer, category, tuple(n for n in named if n in labels))
