"""Servers here answer as OpenAI's, Gemini's, Mistral's and Ollama's reasoning models do."""

import json
import re
from argparse import Namespace

import pytest

from grainwire import SpatioTemporalMemory
from grainwire.consolidation import (
    InferenceLLMClient,
    ModelError,
    OllamaLLMClient,
    OpenAILLMClient,
)
from harness.__main__ import _client
from harness.scores import judged
from support.model_server import ModelServer

REFUSALS = {
    "temperature": "Unsupported parameter: 'temperature' is not supported with this model.",
    "max_tokens": "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
}
THINKING_TOKENS = 2000


def ending(request, reason, **message):
    if request.path == "/api/chat":
        return {"message": {"content": ""} | message, "done_reason": reason}
    return {"choices": [{"message": message, "finish_reason": reason}]}


def reasoner(request):
    body = request.body
    for name in REFUSALS.keys() & body.keys():
        return request.reply(400, json.dumps({"error": {"message": REFUSALS[name]}}).encode())
    limit = body.get("options", {}).get("num_predict") or body.get("max_completion_tokens")
    if limit and limit < THINKING_TOKENS:
        return ending(request, "length")
    return ending(request, "stop", content="A cat.")


@pytest.mark.parametrize("client", [OllamaLLMClient, OpenAILLMClient])
def test_the_defaults_suit_a_reasoning_model_and_a_short_limit_says_so(client):
    with ModelServer(reasoner) as server:
        assert client("deep", server.url).summarize(["a cat"]) == "A cat."
        assert not any(REFUSALS.keys() & request.body.keys() for request in server.requests)
        short = client("deep", server.url, max_tokens=500)
        for ask in (short.summarize, short.extract_entities, lambda _: judged(short, *"qar")):
            with pytest.raises(ModelError, match=r"cut off by its token limit.*max_tokens.*500"):
                ask(["a cat"])
    assert sum("max_tokens" in request.body for request in server.requests) <= 1


def test_the_harness_does_without_a_temperature_that_is_refused():
    with ModelServer(reasoner) as server:
        client = _client("openai:deep", Namespace(url=server.url, timeout=30))
        assert client.summarize(["a cat"]) == "A cat."


@pytest.mark.parametrize(
    "content",
    [
        "<think>[a dog?</think>A cat.",
        "a dog?</think>\nA cat.",
        "<thought>a dog?</thought>A cat.",
        "[THINK]a dog?[/THINK]A cat.",
        [{"type": "thinking", "thinking": []}, {"type": "text", "text": "A cat."}],
    ],
)
def test_thinking_is_no_part_of_an_answer(content):
    with ModelServer(lambda request: request.says(content)) as server:
        assert OpenAILLMClient("deep", server.url).summarize(["a cat"]) == "A cat."


@pytest.mark.parametrize(
    "result",
    [
        {"output": "<think>There is a"},
        {"output": '[{"name": "c'},
        {"output": '[{"name": "cat ]}", "observation_index": 1},'},
        {"output": "The entities are", "finish_reason": "MAX_TOKENS"},
        {"output": ""},
    ],
)
def test_a_functions_unfinished_answer_is_no_list_of_entities(result):
    with pytest.raises(ModelError, match="max_new_tokens, which is 500"):
        InferenceLLMClient(lambda _: result).extract_entities(["a cat", "a dog"])
    assert InferenceLLMClient(lambda _: {"output": "[]"}).extract_entities(["dark"]) == []


def test_a_cut_off_answer_loses_no_entity_and_is_not_asked_for_without_end(tmp_path, caplog):
    endless = {"crate 3"}

    def answer(request):
        lines = re.findall(r"(?m)^\d+\. (.*)$", request.body["messages"][0]["content"])
        if not 0 < len(lines) <= 4 or endless.intersection(lines):
            return ending(request, "length", content="Crates that")
        return request.says(json.dumps([{"name": line} for line in lines]))

    with ModelServer(answer) as server:
        client = OpenAILLMClient("deep", server.url)
        with SpatioTemporalMemory(tmp_path, llm_client=client) as memory:
            memory.start_episode("round")
            for number in range(12):
                memory.add(f"crate {number}", x=10 * number, y=0)
            memory.end_episode()
            assert "crate 3" in memory.episode_summary() and "extractive" in caplog.text
            found = memory.entity_query(n_results=20)
            assert found.count("crate") == 11 and "cut off by its token limit" in found
            for _ in range(3):
                memory.save()
            asked = len(server.requests)
        assert len(server.requests) == asked
        endless.clear()
        with SpatioTemporalMemory(tmp_path, llm_client=client) as memory:
            memory.save()
            found = memory.entity_query(n_results=20)
            assert found.count("crate") == 12 and "missing" not in found
