"""Whether one channel of a sensor is as an alert fears, in the way that suits the sensor's kind.

For an angle, `below = -20` with `above = 20` is a range round north. A state's case does not
matter.
"""

import math
from collections import deque
from typing import NamedTuple

from ...store.readings.kinds import ANGLE, COUNTER, full_turn
from ...store.readings.sensor import Reading, number
from .alert_settings import Alert
from .messages import is_on

_MARKS = 500  # kept for a span of `per`, however quick the sensor


class Finding(NamedTuple):
    wrong: bool
    value: float | str  # what was judged
    words: str  # such as "is 81 °C, above 80"


class Condition:
    def __init__(self, alert: Alert, channel: str) -> None:
        self._alert, self._channel = alert, channel
        self._last: float | None = None
        self._sum = 0.0
        self._marks: deque[tuple[int, float]] = deque()  # times, and the sum by then

    def judge(self, reading: Reading, was_wrong: bool) -> Finding | None:
        """None where the reading says nothing of it."""
        alert, sensor, text = self._alert, reading.sensor, reading.texts[self._channel]
        value = number(text)
        if alert.state:
            named = next((state for state in alert.state if _is_state(text, state)), None)
            words = f"is {named}" if named else f"is no longer {' or '.join(alert.state)}"
            return Finding(bool(named), text if value is None else value, words)
        if value is None:
            return None
        low, judged = alert.below, value
        if alert.per_ms:
            judged = value = self._change(reading, value)
            text = f"{value:.10g}"
            if reading.time_ms - self._marks[0][0] < alert.per_ms:  # too little may yet be enough
                low = -math.inf
        elif sensor.kind == ANGLE and math.isfinite(middle := (alert.below + alert.above) / 2):
            judged = middle + _turn(value - middle, sensor.unit)
        margin = alert.margin if was_wrong else 0
        wrong = not low + margin <= judged <= alert.above - margin
        if not (wrong or was_wrong):  # as nearly every reading is, and nobody is told of it
            return Finding(False, value, "")
        amount = f"{text} {sensor.unit}".strip()
        start = f"changed by {amount} in {spoken(alert.per_ms)}" if alert.per_ms else f"is {amount}"
        limit = f"above {alert.above:g}" if judged > alert.above else f"below {alert.below:g}"
        return Finding(wrong, value, f"{start}, {limit if wrong else 'in range again'}")

    def _change(self, reading: Reading, value: float) -> float:
        """Over the last span of `per`. A counter that falls has begun again from zero."""
        kind, marks, span_ms = reading.sensor.kind, self._marks, self._alert.per_ms
        step = 0 if self._last is None else value - self._last
        if kind == ANGLE:
            step = _turn(step, reading.sensor.unit)
        self._sum += value if kind == COUNTER and step < 0 else step
        self._last, start_ms = value, reading.time_ms - span_ms
        if not marks or reading.time_ms - marks[-1][0] >= span_ms / _MARKS:
            marks.append((reading.time_ms, self._sum))
        while len(marks) > 1 and marks[1][0] <= start_ms:
            marks.popleft()
        first_ms, before = marks[0]
        if first_ms < start_ms:  # what came between two readings is spread evenly
            next_ms, after = marks[1]
            before += (after - before) * (start_ms - first_ms) / (next_ms - first_ms)
        return round(self._sum - before, 9)


def spoken(span_ms: float) -> str:
    for unit, size_ms in (("h", 3_600_000), ("min", 60_000)):
        if span_ms >= size_ms:
            return f"{round(span_ms / size_ms, 1):g} {unit}"
    return f"{span_ms / 1000:.0f} s"


def _turn(angle: float, unit: str) -> float:
    """The shorter way round."""
    return math.remainder(angle, full_turn(unit))


def _is_state(text: str, state: str) -> bool:
    if (value := number(text)) is not None and value == number(state):
        return True
    if (on := is_on(text)) is not None and on == is_on(state):
        return True
    return text.strip().casefold() == state.casefold()
