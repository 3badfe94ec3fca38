"""A board and the gateway agree on every reading, and a burst makes few records."""

from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from grainlet import _limits
from grainwire.downlink.limits import entries_of
from grainwire.service.sentry import Episodes
from grainwire.store.criteria import criteria_of
from grainwire.store.limits import Gauge, limits_of
from grainwire.store.readings.corrections import CALIBRATION, Correction, Course
from grainwire.store.readings.sensor import Reading, Sensor

SENSOR = Sensor("wrist", "f", "", "force", "f", "shared", None, ("",))
FORMS = ("f < A", "f <= A", "f > A", "f >= A", "f == A", "f != A", "A <= f < B", "A < f <= B")
halves = st.integers(-30, 30).map(lambda n: Decimal(n) / 2)
scales = st.sampled_from(["1", "-1", "0.5", "2", "-0.25"]).map(Decimal)
calibrations = st.none() | st.tuples(scales, halves)


class OnBoard:
    _names, _scale = ("f", ()), 10


@settings(max_examples=150, deadline=None)
@given(st.sampled_from(FORMS), halves, halves, calibrations, calibrations, st.booleans())
def test_a_board_trips_at_just_the_readings_that_the_gateway_does(form, a, b, first, now, wraps):
    def made(terms):
        turn = Decimal(20 * wraps)
        return terms and Correction(
            CALIBRATION, "", "f", scale=terms[0], offset=terms[1], turn=turn
        )

    criteria = criteria_of(form.replace("A", str(a)).replace("B", str(b)))
    (limit,) = limits_of(criteria, 0, "ab" * 32)
    course = Course([made(now)] if now else [], "", None)
    gauge = Gauge(limit, SENSOR, "", 20.0 if wraps else None, course, made(first))
    held = [_limits._Limit(entry, OnBoard, None) for entry in entries_of(gauge)]
    for tenths in range(-400, 400, 5):
        text = str(Decimal(tenths) / 10)
        breaks = gauge.breaking_value(Reading(SENSOR, 1, {"": text}, None, b"")) is not None
        for value in (tenths, text):
            assert any(one.is_broken_by(value) for one in held) == breaks, value


def test_how_many_breaches_are_recorded():
    def recorded(readings):
        episodes = Episodes()
        return sum(episodes.begins_one(*reading) for reading in readings)

    assert recorded((5 * n, True) for n in range(20_000)) == 1
    assert recorded((60_000 * n, True) for n in range(100)) == 1
    assert recorded((5 * n, n % 2 == 0) for n in range(20_000)) == 1
    assert recorded((1000 * n, n % 2 == 0) for n in range(6)) == 3
    assert recorded((1000 * n, n % 2 == 0) for n in range(3600)) == 10 + 59
