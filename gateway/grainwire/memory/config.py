"""The memory's settings."""

from dataclasses import dataclass, fields

from ..oms.errors import ArgumentError
from ..store.memory.entries import DEFAULT_FRAME

SMALLEST_BUDGET = 200
_ABOVE_ZERO = ("consolidation_spatial_eps", "recency_halflife", "near_radius", "embedding_dim")


@dataclass
class SpatioTemporalMemoryConfig:
    """The memory's settings, in seconds and metres.

    They are eMEM's in its order, and then ours. `db_path` wins over the memory's own argument,
    unless it is the default. The `hnsw_` ones and `embedding_dim` are accepted and have no effect.

    - `working_memory_size`: how many observations `get_recent` holds.
    - `flush_batch_size`, `flush_interval`: the buffer is committed when it is so full or so old.
    - `consolidation_window`: how old an observation must be for `consolidate_time_window`.
    - `consolidation_spatial_eps`, `consolidation_min_samples`: DBSCAN's two parameters. A gist
      covers an area no wider than four times the first.
    - `archive_after_seconds`: how old an observation must be for `maintenance`.
    - `entity_extract_flush_interval`, `entity_extract_time_interval`: after so many commits or
      seconds, and at each consolidation, the language model looks for entities.
    - `entity_spatial_radius`, `entity_similarity_threshold`: two entities are one if they are so
      near, and their names have the same words or so similar vectors.
    - `recency_weight`, `recency_halflife`: a score falls by the weight for each half-life of age.
    - `frame`, `body_frame`: the frame of positions that name none, and the robot's own.
    - `pose_max_gap`: the longest silence across which a pose is interpolated.
    - `near_radius`: the radius for `near_x` and `near_y` with no `spatial_radius`.
    - `text_weight`: the share of a search's score that is words. The rest is meaning.
    - `min_similarity`: the cosine below which `locate` finds nothing. None suits it to the model.
    - `model_patience`: how long a question waits for a model.
    - `llm_timeout`: how long one call of the language model may take.
    - `answer_budget`: the most characters in an answer.
    - `cite_addresses`: whether an answer's lines end in a short address.
    """

    db_path: str = "memory.db"
    hnsw_path: str = "memory_hnsw.bin"
    embedding_dim: int = 384
    working_memory_size: int = 50
    flush_interval: float = 2.0
    flush_batch_size: int = 5
    consolidation_window: float = 1800.0
    consolidation_spatial_eps: float = 3.0
    consolidation_min_samples: int = 3
    archive_after_seconds: float = 3600.0
    entity_extract_flush_interval: int = 10
    entity_extract_time_interval: float = 60.0
    entity_similarity_threshold: float = 0.85
    entity_spatial_radius: float = 5.0
    recency_weight: float = 0.0
    recency_halflife: float = 3600.0
    hnsw_ef_construction: int = 200
    hnsw_m: int = 16
    hnsw_ef_search: int = 50
    hnsw_max_elements: int = 100_000

    frame: str = DEFAULT_FRAME
    body_frame: str = "base_link"
    pose_max_gap: float = 30.0
    near_radius: float = 5.0
    text_weight: float = 0.4
    min_similarity: float | None = None
    model_patience: float = 10.0
    llm_timeout: float = 180.0
    answer_budget: int = 6000
    cite_addresses: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if type(field.default) not in (int, float):
                continue
            if isinstance(value, str) or value is None or not value >= 0:
                raise ArgumentError(f"{field.name} must be a number from 0, not {value!r}")
            if value == 0 and field.name in _ABOVE_ZERO:
                raise ArgumentError(f"{field.name} must be above 0")
        if self.text_weight > 1:
            raise ArgumentError("text_weight must be from 0 to 1")
        if self.answer_budget < SMALLEST_BUDGET:
            raise ArgumentError(f"answer_budget must be at least {SMALLEST_BUDGET} characters")
