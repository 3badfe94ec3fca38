"""A made-up body for a simulated robot."""

import random


class Body:
    """Work drains its battery, warms its processor and now and then strains a joint."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._charge = 100.0
        self._celsius = 45.0

    @property
    def percent(self) -> int:
        return round(self._charge)

    def step(self, moved: bool) -> dict[str, str]:
        """A text for each layer."""
        self._charge = max(1.0, self._charge - (0.3 if moved else 0.1))
        self._celsius += ((75 if moved else 50) - self._celsius) / 10 + self._random.gauss(0, 0.5)
        strained = moved and self._random.random() < 0.03
        return {
            "battery": f"battery at {self.percent}%",
            "cpu_temp": f"processor at {self._celsius:.0f} C",
            "joint_health": "left wheel draws too much current" if strained else "joints are fine",
        }
