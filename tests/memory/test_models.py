import base64
import json
import shutil
import sys

import numpy as np
import pytest

from grainwire.consolidation import (
    InferenceLLMClient,
    LLMClient,
    ModelError,
    OllamaLLMClient,
    OpenAILLMClient,
)
from grainwire.embeddings import (
    CallableEmbeddingProvider,
    EmbeddingProvider,
    MiniLMProvider,
    OllamaEmbeddingProvider,
    OpenAIEmbeddingProvider,
    SentenceTransformerProvider,
)
from grainwire.memory.models import language as models
from grainwire.memory.models import onnx as models_onnx
from grainwire.memory.models import served as models_endpoint
from grainwire.memory.models.embeddings import MINILM
from grainwire.memory.models.served import client_named, embedder_named
from support import needs
from support.model_server import ModelServer

CLIENTS = pytest.mark.parametrize("client", [OllamaLLMClient, OpenAILLMClient])


def answering(text):
    return InferenceLLMClient(lambda request: {"output": text})


@pytest.fixture(scope="module")
def minilm():
    return needs.minilm()


def test_minilm_ranks_by_meaning_without_pytorch(minilm):
    query, chair, spill = minilm.embed(["furniture", "a red chair", "an oil spill"])
    assert query @ chair > 0.4 > query @ spill
    assert isinstance(minilm, EmbeddingProvider)
    assert "torch" not in sys.modules
    assert SentenceTransformerProvider("all-MiniLM-L6-v2").name == minilm.name


def test_a_vector_depends_on_its_text_alone_whatever_that_holds(minilm):
    texts = ["a red chair", "", "word " * 100_000, "\ud800\0"]
    vectors = minilm.embed(texts)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert np.array_equal(vectors[0], minilm.embed(texts[:1])[0])
    assert minilm.embed([]).shape == (0, 384)


def test_minilm_from_a_folder_is_the_same_model(minilm, tmp_path):
    tokenizer, weights = models_onnx._files(MINILM)
    shutil.copy(tokenizer, tmp_path)
    with pytest.raises(ModelError, match=r"needs tokenizer\.json and one of"):
        MiniLMProvider(tmp_path)
    (tmp_path / "model.onnx").write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(ModelError, match="cannot load the model"):
        MiniLMProvider(tmp_path)
    shutil.copy(weights, tmp_path / "model.onnx")
    assert embedder_named(f"minilm:{tmp_path}").name == minilm.name
    with pytest.raises(ModelError, match="no model folder"):
        embedder_named("minilm:models/absent")


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(models_onnx, "is_installed", lambda: False)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    for provider in (MiniLMProvider, SentenceTransformerProvider):
        with pytest.raises(ImportError, match=r"install\.py embeddings"):
            provider()


@pytest.mark.parametrize("rows", [[[1, 2]], [[1, 2], [3]], [[1], [2]], [[1, 2], [3, None]], None])
def test_vectors_of_the_wrong_shape_or_not_finite_are_refused(rows):
    with pytest.raises(ModelError, match="embedding model"):
        CallableEmbeddingProvider(lambda texts: rows, dim=2).embed(["a", "b"])


def test_a_function_serves_as_a_provider():
    provider = CallableEmbeddingProvider(lambda texts: [[len(text), 1, 0] for text in texts])
    assert provider.dim == 3
    assert provider.embed(["ab"]).tolist() == [[2, 1, 0]]


def test_an_inference_function_gets_what_emem_would_give_it():
    asked = []
    client = InferenceLLMClient(lambda r: asked.append(r) or {"output": "<think>hm</think> A cat."})
    assert isinstance(client, LLMClient)
    assert client.synthesize({"vlm": ["a cat"], "audio": ["a purr"]}) == "A cat."
    (message,) = asked[0].pop("query")
    assert "[vlm] a cat\n- [audio] a purr" in message["content"]
    assert asked == [{"temperature": 0.3, "max_new_tokens": 500, "stream": False}]


@pytest.mark.parametrize("output", ["", None, "<think>cut off while it was thinking"])
def test_an_empty_summary_is_a_failure(output):
    with pytest.raises(ModelError):
        answering(output).summarize(["a cat"])


def test_a_long_episode_is_summarised_in_parts_and_no_text_is_left_out():
    prompts = []

    def verbose(request):
        prompts.append(request["query"][0]["content"])
        return {"output": f"part {len(prompts)} " * 5000}

    texts = [f"crate number {number} is here" for number in range(2000)]
    assert len(InferenceLLMClient(verbose).summarize(texts)) == models.MOST_CHARACTERS
    assert max(map(len, prompts)) < models.PROMPT_CHARACTERS + 300
    everything = "".join(prompts)
    assert all(text in everything for text in texts)


@pytest.mark.parametrize(
    "answer",
    [
        '[{"name": "cat", "entity_type": "pet", "confidence": 1, "observation_index": 2}]',
        'Here:\n```json\n[{"name": " cat ", "type": "pet", "observation_index": "2"}, 3]\n```',
        '{"entities": [{"name": "cat", "type": "pet", "confidence": 7, "observation_index": 2}]}',
        '[{"name": ""}, {"name": "cat", "type": "pet", "confidence": NaN, "observation_index": 2},'
        ' {"name": "cut o',
    ],
)
def test_entities_are_read_from_untidy_answers(answer):
    cat = {"name": "cat", "entity_type": "pet", "confidence": 1.0, "observation_index": 1}
    assert answering(answer).extract_entities(["a door", "a cat"]) == [cat]


@CLIENTS
def test_a_chat_carries_model_limit_schema_picture_and_key(client):
    with ModelServer(lambda request: request.says("<think>…</think>a door")) as server:
        chat = client("small", server.url, api_key="sesame", max_tokens=77).chat
        messages = [{"role": "user", "content": "what is this?"}]
        assert chat(messages, {"type": "object"}, b"picture") == "a door"
    (request,) = server.requests
    assert request.headers["Authorization"] == "Bearer sesame"
    for part in ('"small"', "77", '{"type": "object"}', base64.b64encode(b"picture").decode()):
        assert part in json.dumps(request.body)
    assert messages == [{"role": "user", "content": "what is this?"}]


def test_a_makers_key_goes_to_no_other_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sesame")
    monkeypatch.delenv("GRAINWIRE_MODEL_KEY", raising=False)
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    with ModelServer(lambda request: request.says("ok")) as server:
        client_named("openai:small", server.url).summarize(["a"])
    assert "Authorization" not in server.requests[0].headers
    with pytest.raises(ModelError, match="GEMINI_API_KEY"):
        client_named("gemini:flash")


@pytest.mark.parametrize("provider", [OllamaEmbeddingProvider, OpenAIEmbeddingProvider])
def test_served_embeddings_come_in_batches_and_in_order(provider):
    def answer(request):
        rows = [[int(text), 1] for text in request.body["input"]]
        items = [{"embedding": row} | ({"index": n} if n else {}) for n, row in enumerate(rows)]
        return {"embeddings": rows} if request.path == "/api/embed" else {"data": items[::-1]}

    with ModelServer(answer) as server:
        embedder = provider("small", server.url)
        assert embedder.embed([str(n) for n in range(150)])[:, 0].tolist() == list(range(150))
        assert embedder.dim == 2
    assert [len(request.body["input"]) for request in server.requests] == [64, 64, 22]


def silent(request):
    request.server.closing.wait()


def trickling(request):
    request.reply(200, b"")
    while not request.server.closing.wait(0.02):
        request.wfile.write(b" ")


@pytest.mark.parametrize("answer", [silent, trickling])
def test_the_timeout_bounds_the_whole_call(answer):
    with ModelServer(answer) as server, pytest.raises(ModelError, match=r"longer than 0\.2 s"):
        OllamaLLMClient("small", server.url, timeout=0.2).summarize(["a"])


@CLIENTS
@pytest.mark.parametrize(
    ("status", "content", "message"),
    [
        (401, b'{"error": {"message": "bad key\\nsesame"}}', r"401: bad key \[key\]$"),
        (404, b'{"error": "no such model"}', "404: no such model$"),
        (302, b"", "302"),
        (200, b"<html>", "did not answer with JSON"),
        (200, b'{"choices": []}', "has no"),
        pytest.param(200, b" " * 3_000_000, "over 1 MB", id="long"),
    ],
)
def test_a_bad_answer_is_one_clear_error(client, status, content, message, monkeypatch):
    monkeypatch.setattr(models_endpoint, "MOST_BYTES", 1 << 20)
    server = ModelServer(lambda request: request.reply(status, content, Location="/elsewhere"))
    with server, pytest.raises(ModelError, match=message):
        client("small", server.url, api_key="sesame").summarize(["a"])
    assert len(server.requests) == 1


def test_a_busy_server_is_asked_again():
    def answer(request):
        is_busy = len(request.server.requests) < 3
        return request.reply(429, b"", Retry_After="0") if is_busy else request.says("at last")

    with ModelServer(answer) as server:
        assert OpenAILLMClient("small", server.url).summarize(["a"]) == "at last"


def test_a_server_that_hangs_up_is_named_and_ollama_host_is_read(monkeypatch):
    with ModelServer(lambda request: None) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url.removeprefix("http://"))
        with pytest.raises(ModelError, match=f"no answer from a model at {server.url}"):
            OllamaLLMClient("small").summarize(["a"])


@pytest.mark.parametrize("url", ["ftp://a", "http://", "http://a:b", "http://me:sesame@a"])
def test_an_address_is_checked_when_the_client_is_made(url):
    with pytest.raises(ModelError, match="address") as caught:
        OpenAILLMClient("small", url)
    assert "sesame" not in str(caught.value)
