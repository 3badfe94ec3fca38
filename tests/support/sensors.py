"""A board whose readings come now, for the tests of what follows the store."""

from grainwire.times import now_ms

from .commands import succeed
from .season import Plot, each


class Board(Plot):
    def says(self, sensor, *values, at=None, step=1, unit="", kind=None, of=None):
        readings = each(step, values, now_ms() if at is None else at)
        self.record(sensor, readings, of or sensor, unit, [f"kind:{kind}"] if kind else ())

    def command(self, *arguments):
        return succeed(self.folder.path, *arguments)
