"""Reads eMEM-Bench's layout: scenes/NAME/trajectory.json and questions.json.

{"trajectory": [{"timestamp": 0, "position": [3, 4, 0], "layers": {"vlm": "a kettle"}}],
 "interoception": [{"timestamp": 0, "battery": "battery: 90%"}]}

[{"question": "Where is the kettle?", "answer": "At (3, 4)", "category": "spatial",
  "tools_expected": ["locate"]}]
"""

import bisect
import math
from pathlib import Path
from typing import Any

from grainwire import GrainwireError

from .recording import Moment, Query, Recording, read_json


def read(folder: Path) -> list[Recording]:
    recordings = []
    for path in sorted([*folder.glob("*/*/trajectory.json"), *folder.glob("*/trajectory.json")]):
        moments = read_json(path, path.read_bytes(), _moments)
        asked = path.with_name("questions.json")
        asked = asked if asked.exists() else path
        queries = read_json(asked, asked.read_bytes(), _queries)
        recordings.append(Recording(path.parent.name, {path.parent.name: moments}, queries))
    if not recordings:
        raise GrainwireError(f"{folder} has no scenes/NAME/trajectory.json")
    return recordings


def _moments(scene: Any) -> list[Moment]:
    """A waypoint has a text for each layer. Body state is placed at the waypoint before it."""
    scene = scene if isinstance(scene, dict) else {"trajectory": scene}
    waypoints = sorted(scene["trajectory"], key=_time)
    if not waypoints:
        raise ValueError("its trajectory is empty")
    moments = [
        Moment(str(text), _time(waypoint), layer, _position(waypoint))
        for waypoint in waypoints
        for layer, text in (waypoint.get("layers") or {"default": waypoint.get("text")}).items()
        if text
    ]
    for state in scene.get("interoception", ()):
        before = waypoints[max(0, bisect.bisect(waypoints, _time(state), key=_time) - 1)]
        moments += [
            Moment(str(text), _time(state), layer, _position(before), is_body=True)
            for layer, text in state.items()
            if layer != "timestamp" and text not in (None, "")
        ]
    return sorted(moments, key=lambda moment: moment.time)


def _time(entry: dict[str, Any]) -> float:
    if not math.isfinite(time := float(entry["timestamp"])):
        raise ValueError(f"{time} is not a timestamp")
    return time


def _position(waypoint: dict[str, Any]) -> tuple[float, ...]:
    position = tuple(map(float, waypoint["position"]))
    if len(position) not in (2, 3):
        raise ValueError(f"a position has two or three numbers, not {len(position)}")
    return position


def _queries(content: Any) -> list[Query]:
    return [
        Query(
            str(pair["question"]),
            str(pair["answer"]),
            str(pair.get("category", "")),
            tools=tuple(pair.get("tools_expected") or ()),
        )
        for pair in (content["questions"] if isinstance(content, dict) else content)
    ]
