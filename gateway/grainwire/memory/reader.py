"""A memory opened to ask it questions."""

import os
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from ..store.opening import open_storage
from ..tools import Answer, Tool, dispatch
from .catalogue import reading_tools
from .config import SpatioTemporalMemoryConfig
from .map import map_data
from .models.embeddings import EmbeddingProvider
from .view import Look, View

Self = TypeVar("Self", bound="MemoryReader")


class MemoryReader:
    """Starts no thread and writes no grain. It may bring the indexes up to date.

    Threads may share one. A tool's own method raises ValueError for a bad argument;
    `dispatch_tool_call` and `call_tool` answer with a message instead.
    """

    _writes = False

    def __init__(
        self,
        db_path: str | os.PathLike[str],
        embedding_provider: EmbeddingProvider | None = None,
        config: SpatioTemporalMemoryConfig | None = None,
        get_current_time: Callable[[], float] | None = None,
    ) -> None:
        config, now = config or SpatioTemporalMemoryConfig(), get_current_time or time.time
        self._view = View(open_storage(db_path), config, embedding_provider, now, self._writes)

    def close(self) -> None:
        """Close its store."""
        with self._view.lock:
            if not self._view.closed:
                self._view.closed = True
                self._view.storage.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def embedder_name(self) -> str | None:
        """The name of the model that the stored vectors come from."""
        with self._view.lock:
            model = self._view.index.model()
        return model.name if model else None

    def semantic_search(self, query: str, **kwargs: Any) -> str:
        """Find memories by what they say.

        It gives observations, gists, entities and sensors, best first. A sensor is found by the
        words of its names, subject, place and tags, and by those that it has lately reported.
        Sensors take at most a third of the results, unless text leaves room.

        Keywords: n_results, layer, episode_id, time_after, time_before, near_x, near_y,
        spatial_radius, latest, frame, max_chars.
        """
        return self._ask("semantic_search", query=query, **kwargs)

    def spatial_query(self, x: float, y: float, **kwargs: Any) -> str:
        """List what is around a point.

        The nearest comes first. With no `z`, it finds sensors at any height.

        Keywords: z, radius, n_results, layer, time_after, time_before, source_type,
        exclude_source_type, frame, max_chars.
        """
        return self._ask("spatial_query", x=x, y=y, **kwargs)

    def temporal_query(self, **kwargs: Any) -> str:
        """List what happened in a period.

        Where observations are archived, this and `spatial_query` add what their gists kept.

        Keywords: last_n_minutes, time_after, time_before, order, n_results, layer, near_x, near_y,
        spatial_radius, source_type, exclude_source_type, frame, max_chars.
        """
        return self._ask("temporal_query", **kwargs)

    def episode_summary(self, **kwargs: Any) -> str:
        """Tell how a task went.

        Keywords: episode_id, task_name, last_n, max_chars.
        """
        return self._ask("episode_summary", **kwargs)

    def get_current_context(self, **kwargs: Any) -> str:
        """Describe the robot's present situation.

        Keywords: radius, include_recent_minutes, max_chars.
        """
        return self._ask("get_current_context", **kwargs)

    def search_gists(self, query: str, **kwargs: Any) -> str:
        """Search only the summaries.

        One that is found by a highlight shows that highlight's place and time.

        Keywords: n_results, time_after, time_before, latest, frame, max_chars.
        """
        return self._ask("search_gists", query=query, **kwargs)

    def entity_query(self, **kwargs: Any) -> str:
        """List known objects, people and landmarks.

        Keywords: name, entity_type, last_seen_after, near_x, near_y, spatial_radius, n_results,
        frame, max_chars.
        """
        return self._ask("entity_query", **kwargs)

    def locate(self, concept: str, **kwargs: Any) -> str:
        """Tell where something is.

        It gives up to five places, best first, each with when the thing was last seen there. A
        memory counts if it has more than half of the concept's words, weighted by rarity, or if its
        vector is close enough. A place is its best evidence, with whatever agrees within 2 m. It
        also answers "Where was the force highest?" from a sensor's readings.

        Keywords: n_results, layer, time_after, time_before, latest, frame, max_chars.
        """
        return self._ask("locate", concept=concept, **kwargs)

    def recall(self, query: str, **kwargs: Any) -> str:
        """Locate something, and list what is around it.

        Keywords: n_results, radius_multiplier, latest, frame, max_chars.
        """
        return self._ask("recall", query=query, **kwargs)

    def body_status(self, layers: list[str] | None = None, **kwargs: Any) -> str:
        """Give the robot's own latest state.

        It also shows the devices that ride on the robot, that have the tag `body`, or that have
        neither pose nor place; and any other that `layers` names.
        """
        return self._ask("body_status", layers=layers, **kwargs)

    def sensor_statistics(self, sensor: str, **kwargs: Any) -> str:
        """Give a sensor's mean and extremes, with their places.

        The position is the sensor's at that moment, or the robot's for a sensor with neither pose
        nor place. `call_tool`'s data has `max_position`, `max_frame`, `max_position_of`,
        `max_time`, `max_place`, `max_sensor` and `max_address`, and the same for `min`.

        Keywords: device, channel, place, every, by, timezone, last_n_minutes, time_after,
        time_before, frame, max_chars.
        """
        return self._ask("sensor_statistics", sensor=sensor, **kwargs)

    def list_sensors(self, **kwargs: Any) -> str:
        """List each sensor's last reading.

        Keywords: name, max_chars.
        """
        return self._ask("list_sensors", **kwargs)

    def look_up(self, address: str, **kwargs: Any) -> str:
        """Show what an answer cited after `#`.

        It finds an archived observation too.
        """
        return self._ask("look_up", address=address, **kwargs)

    def tools(self, extra: bool = False) -> list[Tool]:
        """List eMEM's ten tools, and with `extra` our own after them."""
        return reading_tools(self._view, extra)

    def get_tool_definitions(self, extra: bool = False) -> list[dict[str, Any]]:
        """List the tools' schemas.

        They are in OpenAI's function-calling form. `extra` is as for `tools`.
        """
        return [tool.definition() for tool in self.tools(extra)]

    def get_tools_for_registration(
        self, extra: bool = False
    ) -> list[tuple[Callable[..., str], dict[str, Any]]]:
        """Pair each schema with a function.

        The function takes keywords, and returns the answer's text.
        """
        return [(_as_function(tool), tool.definition()) for tool in self.tools(extra)]

    def call_tool(self, tool_name: str, arguments: object = None) -> Answer:
        """Run a model's call. Returns an `Answer`.

        `arguments` is a dict or its JSON. The text has at most `max_chars` characters, or else
        `answer_budget`. Long texts are cut first. Then lines go from the end of the longest
        section, and a last line counts them. Line breaks in stored text become spaces, so that it
        cannot pass for a line of the answer.

        The data is fit for JSON and is never cut. It has `frame`, `truncated` and `results`. A
        result has `address`, `id`, `kind`, `text`, `position`, `frame`, `radius`, `time`, `until`,
        `layer`, `episode_id`, `count`, `confidence`, `metadata`, `score` and `near_miss`.

        `locate` and `recall` add `places`. A place has `position`, `frame`, `radius`, `score`,
        `addresses`, `last_seen` in Unix seconds, `last_seen_address` and `near_miss`.

        `near_miss` is None, or has the text that `matched`, the words that are `missing`, and those
        that it says `instead`.
        """
        return dispatch(self._tools.values(), tool_name, arguments)

    def dispatch_tool_call(self, tool_name: str, arguments: object = None) -> str:
        """Return only `call_tool`'s text."""
        return self.call_tool(tool_name, arguments).text

    def map(
        self,
        since_ms: int | None = None,
        until_ms: int | None = None,
        search: str | None = None,
        frame: str | None = None,
        limit: int = 2000,
    ) -> dict[str, Any]:
        """Return the data of the page's map.

        That is what lies in one frame, thinned evenly to `limit`, or what `search` finds there.
        """
        return map_data(Look(self._view, frame), since_ms, until_ms, search, limit)

    @cached_property
    def _tools(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.tools(extra=True)}

    def _ask(self, tool_name: str, /, **arguments: Any) -> str:
        return self._tools[tool_name].run(arguments).text


def _as_function(tool: Tool) -> Callable[..., str]:
    def function(**arguments: Any) -> str:
        return tool.call(arguments).text

    function.__name__, function.__doc__ = tool.name, tool.description
    return function
