"""The memory's settings."""

from dataclasses import dataclass, fields

from ..oms.errors import ArgumentError
from ..store.memory.entries import DEFAULT_FRAME

SMALLEST_BUDGET = 200
_ABOVE_ZERO = ("consolidation_spatial_eps", "recency_halflife", "near_radius", "embedding_dim")


@dataclass
class SpatioTemporalMemoryConfig:
    """eMEM's settings in its order, and then ours. Times are in seconds, and lengths in metres.

    The `hnsw_` ones and `embedding_dim` are accepted and have no effect.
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

    frame: str = DEFAULT_FRAME  # of positions that name none
    body_frame: str = "base_link"  # the robot's own
    pose_max_gap: float = 30.0  # a pose is not interpolated across a longer silence
    near_radius: float = 5.0  # for `near_x` and `near_y` with no `spatial_radius`
    text_weight: float = 0.4  # the share of a search's score that is words; the rest is meaning
    min_similarity: float | None = None  # for `locate`; None suits it to the model
    model_patience: float = 10.0  # how long a question waits for a model
    llm_timeout: float = 180.0  # for one call of the language model
    answer_budget: int = 6000  # characters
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
