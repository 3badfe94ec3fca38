"""Which pauses in a series are gaps. A sensor states no rate, so its neighbours in time judge."""

from collections.abc import Iterator, Sequence

from ...store.series.reader import Bucket

_TIMES_THE_USUAL = 2.5
_NEIGHBOURS = 7
_JITTER_MS = 20


def gaps(buckets: Sequence[Bucket], width_ms: float) -> Iterator[tuple[int, int]]:
    """The last time before each gap, and the first after it. One narrower than a bucket is lost.

    A pause must be long beside those on both of its sides, so a change of rate makes no gap.
    """
    spacings: list[float] = []
    pauses = []
    reached = None
    for bucket in buckets:
        if reached is not None and bucket.first_ms > reached:
            pauses.append((len(spacings), reached, bucket.first_ms))
            spacings.append(bucket.first_ms - reached)
        inner = min(bucket.size - 1, _NEIGHBOURS)
        spacings += [(bucket.last_ms - bucket.first_ms) / max(1, bucket.size - 1)] * inner
        reached = max(reached or 0, bucket.last_ms)
    for at, start, end in pauses:
        if end - start > max(width_ms, _JITTER_MS):
            sides = spacings[max(0, at - _NEIGHBOURS) : at], spacings[at + 1 : at + 1 + _NEIGHBOURS]
            usual = [sorted(side)[(len(side) - 1) // 2] for side in sides if side]
            if usual and end - start > _TIMES_THE_USUAL * max(usual):
                yield start, end
