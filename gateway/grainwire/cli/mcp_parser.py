"""The options of `mcp`."""

from typing import Any

from .arguments import command


def add_commands(commands: Any) -> None:
    summary = "serve the memory's tools to a language model, over MCP on stdio"
    add = command(commands, "mcp", "mcp:serve", summary, "mcp --data robot --embedder minilm")
    add("--allow-writes", action="store_true", help="also offer the tools that write")
    add(
        "--embedder",
        metavar="MODEL",
        help="none, minilm, minilm:FOLDER, ollama:MODEL, openai:MODEL or gemini:MODEL "
        "(default: minilm if the memory was made with it, else none)",
    )
    add("--embedder-url", metavar="URL", help="the embedder's server, if not the usual one")
