"""A robot in a MiniGrid world, a cell being a metre: how it moves and what it sees."""

import io
import os
import random
from collections import Counter
from typing import Any, NamedTuple

from grainwire import GrainwireError

Cell = tuple[int, int]

_HEADINGS = ((1, 0), (0, 1), (-1, 0), (0, -1))  # MiniGrid's order; y grows to the south
_THINGS = ("door", "key", "ball", "box", "goal", "lava")
_PLACES = (
    ("northwest area", "north area", "northeast area"),
    ("west area", "central area", "east area"),
    ("southwest area", "south area", "southeast area"),
)


class Thing(NamedTuple):
    name: str
    kind: str
    cell: Cell
    state: str


class Grid:
    def __init__(self, name: str, seed: int) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # it would spoil the JSON
        try:
            import gymnasium
            from minigrid.minigrid_env import MiniGridEnv
        except ImportError:
            raise GrainwireError('the walk needs MiniGrid: pip install ".[harness]"') from None
        known = name in gymnasium.registry and name.startswith(("MiniGrid", "BabyAI"))
        if not known or not isinstance(world := gymnasium.make(name).unwrapped, MiniGridEnv):
            raise GrainwireError(f"MiniGrid has no environment {name}")
        self._world: Any = world
        self._world.reset(seed=seed)
        self._random = random.Random(seed)
        self._visits = Counter([self.cell])
        self._heading: int | None = None

    @property
    def cell(self) -> Cell:
        x, y = self._world.agent_pos
        return int(x), int(y)

    @property
    def place(self) -> str:
        x, y = self.cell
        return _PLACES[3 * y // self._world.height][3 * x // self._world.width]

    def step(self) -> bool:
        """One action, towards the neighbouring cell that it knows least. True if it moved."""
        world, before = self._world, self.cell
        if self._heading is None:
            self._heading = min(range(4), key=self._reluctance)
        ahead = world.grid.get(*world.front_pos)
        if turn := (self._heading - world.agent_dir) % 4:
            world.step(world.actions.left if turn == 3 else world.actions.right)
        elif ahead and ahead.type == "door" and not ahead.is_open and not ahead.is_locked:
            world.step(world.actions.toggle)
        else:
            world.step(world.actions.forward)
            self._visits[self.cell] += 1
            self._heading = None
        return self.cell != before

    def _reluctance(self, heading: int) -> tuple[bool, int, float]:
        (x, y), (dx, dy) = self.cell, _HEADINGS[heading]
        there = self._world.grid.get(x + dx, y + dy)
        is_free = there is None or there.type in ("floor", "goal")
        is_way = is_free or (there.type == "door" and not there.is_locked)
        return not is_way, self._visits[x + dx, y + dy], self._random.random()

    def in_sight(self) -> list[Thing]:
        view, visible = self._world.gen_obs_grid()
        things = []
        for column, row in zip(*visible.nonzero(), strict=True):
            seen = view.get(column, row)
            if seen and seen.type in _THINGS:
                ahead, right = view.height - 1 - row, column - view.width // 2
                x, y = self._world.dir_vec * ahead + self._world.right_vec * right + self.cell
                name = f"{seen.color} {seen.type}"
                things.append(Thing(name, seen.type, (int(x), int(y)), _state(seen)))
        return things

    def description(self) -> str:
        x, y = self.cell
        parts = [
            f"{thing.state}{thing.name} {abs(thing.cell[0] - x) + abs(thing.cell[1] - y)} m away"
            for thing in self.in_sight()
        ]
        return f"I see: {', '.join(parts)}" if parts else "Only bare floor and walls"

    def picture(self) -> bytes:
        """What the robot sees, as a PNG."""
        from PIL import Image

        png = io.BytesIO()
        Image.fromarray(self._world.get_frame(agent_pov=True)).save(png, "PNG")
        return png.getvalue()


def _state(seen: Any) -> str:
    if seen.type != "door":
        return ""
    return "open " if seen.is_open else "locked " if seen.is_locked else "closed "
