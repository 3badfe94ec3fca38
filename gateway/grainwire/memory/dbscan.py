"""DBSCAN in a plane. Its labels are scikit-learn's, and its memory grows only with the points."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.intp]

NOISE = -1
_PAIRS_AT_ONCE = 1 << 16
_CELL_WIDTH = 1.001  # times eps, so that rounding never puts neighbours two cells apart
_LAST_CELL = 2.0**30  # further out, floats could not keep that margin


def dbscan(points: NDArray[np.float64], weights: Indexes, eps: float, least: int) -> Indexes:
    """Each point's cluster, or NOISE. A core point has a weight of `least` within `eps`.

    Clusters are numbered by their first core points. A point on two borders joins the earlier.
    """
    count, grid = len(points), _Grid(points, eps)
    near = np.zeros(count)
    for ours, theirs in grid.neighbours(np.arange(count)):
        near += np.bincount(ours, weights[theirs], count)
    is_core = near >= least
    first = np.arange(count)  # of each point's cluster
    for ours, theirs in grid.neighbours(np.flatnonzero(is_core)):
        linked = is_core[theirs] & (theirs < ours)
        first = _joined(first, ours[linked], theirs[linked])
    first[~is_core] = count
    for ours, theirs in grid.neighbours(np.flatnonzero(~is_core)):
        np.minimum.at(first, ours[is_core[theirs]], first[theirs[is_core[theirs]]])
    return np.where(first < count, np.unique(first, return_inverse=True)[1], NOISE)


def _joined(first: Indexes, ours: Indexes, theirs: Indexes) -> Indexes:
    """Union-find on many pairs at once. Before and after, each point names its set's lowest."""
    while (apart := first[ours] != first[theirs]).any():
        ours, theirs = first[ours[apart]], first[theirs[apart]]
        np.minimum.at(first, np.maximum(ours, theirs), np.minimum(ours, theirs))
        while (first[first] != first).any():
            first = first[first]
    return first


class _Grid:
    """The points sorted by their cells, so that three cells of one column are one slice."""

    def __init__(self, points: NDArray[np.float64], eps: float) -> None:
        self._x, self._y = points.T.copy()
        self._eps = eps
        column, row = np.floor(points.T / (eps * _CELL_WIDTH)).clip(-_LAST_CELL, _LAST_CELL)
        cells = column + 1j * row  # complex numbers sort by their real parts first
        self._order = np.argsort(cells)
        middles = cells[:, None] + [-1, 0, 1]
        self._starts = np.searchsorted(cells[self._order], middles - 1j, "left")
        self._sizes = np.searchsorted(cells[self._order], middles + 1j, "right") - self._starts

    def neighbours(self, chosen: Indexes) -> Iterator[tuple[Indexes, Indexes]]:
        """Pairs of a chosen point and one within eps of it, itself included, a batch at a time."""
        batches = self._sizes[chosen].sum(axis=1).cumsum() // _PAIRS_AT_ONCE
        for batch in np.split(chosen, np.flatnonzero(np.diff(batches)) + 1):
            starts, sizes = self._starts[batch].ravel(), self._sizes[batch].ravel()
            places = np.arange(sizes.sum()) + np.repeat(starts + sizes - sizes.cumsum(), sizes)
            ours, theirs = np.repeat(batch, self._sizes[batch].sum(axis=1)), self._order[places]
            across, along = self._x[ours] - self._x[theirs], self._y[ours] - self._y[theirs]
            close = across * across + along * along <= self._eps * self._eps
            yield ours[close], theirs[close]
