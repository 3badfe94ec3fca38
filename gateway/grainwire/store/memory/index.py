"""All that the memory's tools ask of a database, beside its series."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from ...oms.grain import Grain
from .entries import OBSERVATION, Entry

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Point = tuple[float, float, float]
Order = Literal["newest", "oldest", "nearest", "added", "spread"]

UP: Point = (0.0, 0.0, 1.0)


class Area(NamedTuple):
    """A ball; or with an `axis`, a column along it that has no ends."""

    frame: str
    centre: Point
    radius: float  # may be infinite
    axis: Point | None = None  # of length 1

    def distance(self, point: Sequence[float]) -> float:
        offset = [a - b for a, b in zip(point, self.centre, strict=True)]
        if self.axis:
            along = sum(a * b for a, b in zip(offset, self.axis, strict=True))
            offset = [a - along * b for a, b in zip(offset, self.axis, strict=True)]
        return math.hypot(*offset)


@dataclass(frozen=True)
class Wanted:
    """Each field that is set narrows it. Times include both ends."""

    kinds: tuple[str, ...] = (OBSERVATION,)
    layer: str | None = None
    label: str | None = None
    not_label: str | None = None
    episode: str | None = None
    after: float | None = None  # an entry's `until` is not before it
    before: float | None = None  # an entry's `time` is not after it
    near: tuple[Area, ...] = ()  # in one of them, each of a different frame
    reach: bool = False  # whether an entry's own radius is added to those of `near`
    away: tuple[Area, ...] = ()  # in none of them
    key: str | None = None
    address: str | None = None
    containing: str | None = None  # in its text, whatever the case


class Query(NamedTuple):
    words: tuple[str, ...]  # any may match, by its stem
    vector: "NDArray[np.float32] | None" = None  # of length 1
    text_weight: float = 1.0  # the rest of a score is similarity
    needs_every_word: bool = False


class Match(NamedTuple):
    entry: Entry
    score: float  # text_weight * coverage, a little less for long texts, + the rest * similarity
    similarity: float | None  # cosine; None without both vectors
    coverage: (
        float  # from 0 to 1: the share of the query's words that it has, rare ones weighing more
    )


class Extent(NamedTuple):
    size: int
    first: float | None
    last: float | None


class Model(NamedTuple):
    """The model that the stored vectors come from."""

    name: str | None  # None while they were all supplied by the caller
    dim: int
    generation: int  # changes whenever the vectors are thrown away


class Supplied(NamedTuple):
    """A vector that came with `embedding=`, as it travels."""

    part: int  # which of its grain's entries has it
    model: str | None  # the store's, which it was searched beside
    vector: Sequence[float]


class Added(NamedTuple):
    grain: Grain
    vector: tuple[float, bytes, bytes] | None  # the caller's own, as `memory_vectors` keeps it
    has_entities: bool  # whether a language model is to look for them


class Tiers(Protocol):
    """An observation is long-term once a gist names it, and archived once only the gist is left."""

    def long_term(self, addresses: Sequence[str]) -> dict[str, bool]:
        """For those that are stored observations."""

    def observations(
        self, long_term: bool, before: float | None, episode: str | None, after: int, count: int
    ) -> dict[int, Entry]:
        """The memory's own that have a place, by id, from the one above `after`."""

    def count(self, long_term: bool | None) -> int: ...

    def count_archived(self, episode: str | None = None) -> int: ...

    def are_short_term(self, addresses: Sequence[str]) -> bool:
        tiers = self.long_term(addresses)
        return len(tiers) == len(addresses) and not any(tiers.values())


class Vectors(Protocol):
    """What an embedding model needs in order to fill in the entries' vectors."""

    def adopt(self, name: str | None, dim: int, *, afresh: bool) -> Model:
        """Record the model. With `afresh`, every entry waits to be embedded again."""

    def unembedded(self, after: int, count: int) -> list[tuple[int, str]]: ...

    def keep(self, model: Model, ids: Sequence[int], vectors: "NDArray[np.float32]") -> None:
        """Unless the model has changed, or an entry gone, while they were being made."""

    def supply(self, model: Model, address: str, supplied: Supplied) -> None:
        """Inside a transaction. Nothing, unless that grain is public and in force."""


class MemoryWriter(Protocol):
    """What only the program that adds to a memory needs."""

    def journalled(self) -> int:
        """How many observations it has appended since it last emptied the journal."""

    def append(self, batch: Sequence[Added]) -> None:
        """Commit them to the journal, to become grains later."""

    def empty(self, then: Sequence[Added] = ()) -> None:
        """Store what the journal holds, and after it a further batch, in one commit."""

    def recover(self) -> None:
        """Empty the journal if that can be done. A store that is locked can still be read."""

    def unextracted(self, after: int, count: int) -> dict[int, Entry]:
        """The observations in which a language model has yet to look for entities, by id."""

    def extracted(self, ids: Sequence[int]) -> set[int]:
        """Inside a transaction. Returns those that were still waiting."""

    def archivable(
        self, before: float, spare_unextracted: bool, after: int, count: int
    ) -> dict[int, str]:
        """The addresses of long-term observations that only the memory's own grains cite."""

    def mentions(self, word: str, at_most: int) -> int:
        """How many entries have a word, by which a gist knows what is rare."""

    def is_replicated(self, row_id: int) -> bool:
        """Whether the hub has this grain, if there is a hub."""


class MemoryIndex(Protocol):
    """Entries come from `entries_of`, and go when their grain goes or ends."""

    tiers: Tiers
    writer: MemoryWriter | None  # a hub has none

    @property
    def vectors(self) -> Vectors | None:
        """A hub gives them to its owner alone."""

    def refresh(self) -> None:
        """Take in the grains stored since the last call. Quick when there are none."""

    def entries(self, wanted: Wanted, order: Order, count: int) -> list[Entry]:
        """`newest` and `oldest` go by `until`, and `nearest` by the distance within `wanted.near`.

        `added` is the last stored first, and `spread` an even sample.
        """

    def ranked(self, query: Query, wanted: Wanted, count: int) -> list[Match]:
        """Best first, and the newest of equals. With no vector, only what has one of the words."""

    def extent(self, wanted: Wanted) -> Extent: ...

    def frames(self) -> list[str]:
        """Those that any entry has."""

    def body_layers(self) -> list[str]:
        """The layers of observations labelled `BODY`."""

    def citing(self, prefix: str, count: int) -> list[Entry]:
        """Entries whose grain names an address that starts so. No highlights."""

    def model(self) -> Model | None: ...

    def supplied(self, address: str) -> list[Supplied]:
        """Of an observation, or of the highlights that a gist has kept of some."""

    def sample(self) -> "tuple[str, NDArray[np.float32]] | None":
        """A text that the model embedded, with its vector, by which to recognise the model."""
