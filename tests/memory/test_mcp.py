"""`grainwire mcp` as a process, with the SDK's own client."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

from mcp import Client, StdioServerParameters, stdio_client

from grainwire import SpatioTemporalMemory, Store
from grainwire.embeddings import CallableEmbeddingProvider
from grainwire.serve.catalogue import Catalogue, embedder_for
from support import needs
from support.model_server import ModelServer


def talk(site, conversation, *options, **settings):
    async def run():
        program, *arguments = site.command("mcp", *options)
        server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
        async with Client(stdio_client(server), **settings) as client:
            await conversation(client)

    asyncio.run(run())


def remember(site, embedder=None):
    with SpatioTemporalMemory(site.data, embedding_provider=embedder) as memory:
        memory.add("An oil spill on the floor", 12, 7)
        memory.add("A red chair", 1, 2)
        return [definition["function"] for definition in memory.get_tool_definitions()]


def grains(site):
    with Store(site.data) as store:
        return store.query()["results"]


def test_it_serves_the_tools_and_writes_nothing(site):
    ten, before = remember(site), grains(site)

    async def conversation(client):
        tools = (await client.list_tools()).tools
        for tool, function in zip(tools[:10], ten, strict=True):
            assert tool.name == function["name"]
            assert (
                tool.input_schema["properties"].keys()
                >= function["parameters"]["properties"].keys()
            )
        assert {"sensor_statistics", "list_goals", "trace"} <= {tool.name for tool in tools}
        assert all(tool.annotations.read_only_hint for tool in tools)
        found = await client.call_tool("semantic_search", {"query": "spill", "n_results": "3"})
        assert "(12.0,7.0)" in found.content[0].text
        address = found.structured_content["results"][0]["address"]
        for tool in ("look_up", "trace"):
            cited = await client.call_tool(tool, {"address": address[:12]})
            assert "oil spill" in cited.content[0].text
        for tool in tools:
            answer = await client.call_tool(tool.name)
            assert answer.is_error == bool(tool.input_schema["required"]), answer
        refused = await client.call_tool("remember", {"text": "a note", "x": 0, "y": 0})
        assert refused.is_error
        assert refused.content[0].text == "Unknown tool: remember"

    talk(site, conversation)
    assert grains(site) == before


def test_asked_to_it_writes_for_a_client_of_the_older_handshake(site):
    async def conversation(client):
        writing = {
            t.name for t in (await client.list_tools()).tools if not t.annotations.read_only_hint
        }
        assert {"remember", "add_goal"} <= writing
        await client.call_tool("remember", {"text": "The dock is icy", "x": 3, "y": 4})
        with SpatioTemporalMemory(site.data) as beside:  # durable by the time that it answers
            assert "The dock is icy" in beside.spatial_query(3, 4)
        await client.call_tool("add_goal", {"description": "Grit the dock"})
        assert "Grit the dock" in (await client.call_tool("list_goals")).content[0].text

    talk(site, conversation, "--allow-writes", mode="legacy")


def test_it_makes_no_store_and_finds_one_that_appears_with_its_embedder(site):
    embedder = needs.minilm()

    async def conversation(client):
        question = "semantic_search", {"query": "furniture"}
        assert "no store" in (await client.call_tool(*question)).content[0].text
        assert not site.data.exists()
        remember(site, embedder)
        found = await client.call_tool(*question)
        assert found.structured_content["results"][0]["text"] == "A red chair"

    talk(site, conversation)


def seating(texts):
    return [[float("chair" in text or "seat" in text), float("oil" in text), 0.1] for text in texts]


def test_a_served_embedder_is_used_only_when_it_is_named(site, caplog):
    remember(site, CallableEmbeddingProvider(seating, name="ollama:tiny"))
    assert embedder_for(site.data) is None
    assert "ollama:tiny" in caplog.text

    async def conversation(client):
        found = await client.call_tool("semantic_search", {"query": "seat"})
        assert found.structured_content["results"][0]["text"] == "A red chair"

    with ModelServer(lambda request: {"embeddings": seating(request.body["input"])}) as server:
        talk(site, conversation, "--embedder", "ollama:tiny", "--embedder-url", server.url)


def test_a_writer_with_another_embedder_leaves_the_robots_vectors_alone(site):
    remember(site, CallableEmbeddingProvider(seating, name="the robot's"))
    other = CallableEmbeddingProvider(lambda texts: [[len(text), 1] for text in texts])
    with Catalogue(site.data, writes=True, embedder=other) as catalogue:
        assert not catalogue.call("remember", {"text": "a ladder", "x": 0, "y": 0}).failed
        assert "a ladder" in catalogue.call("semantic_search", {"query": "ladder"}).text
    with Catalogue(site.data) as catalogue:
        assert catalogue.memory.embedder_name == "the robot's"


def test_threads_share_a_catalogue(site):
    calls = [("add_goal", {"description": f"goal {n}"}) for n in range(10)]
    calls += [("remember", {"text": f"note {n}", "x": n, "y": 0}) for n in range(10)]
    with Catalogue(site.data, writes=True) as catalogue, ThreadPoolExecutor(4) as threads:
        mixed = [c for call in calls for c in (call, ("list_goals", {}), ("temporal_query", {}))]
        assert not any(a.failed for a in threads.map(lambda c: catalogue.call(*c), mixed))
        assert catalogue.call("list_goals").data["total"] == 10
        assert len(catalogue.call("temporal_query", {"n_results": 50}).data["results"]) == 10


def test_a_wrong_embedder_is_one_line_and_no_output(site):
    result = site.run("mcp", "--embedder", "bert")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "minilm" in result.stderr
