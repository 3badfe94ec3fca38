"""A trace as indented text, or as a graph in Graphviz's DOT. What grains say stays text."""

import textwrap
from collections.abc import Iterator

from .records import SHORT
from .tracing import Node, walk

_BYTES_A_LINE = 32


def one_line(value: object) -> str:
    text = str(value)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_text(root: Node, *, with_bytes: bool = True) -> Iterator[str]:
    for depth, node in walk(root):
        indent = "  " * depth
        again = " (shown elsewhere)" if node.get("repeated") else ""
        label = one_line(f"{node['role'] or node['type']}: {node['summary']}")
        yield f"{indent}{label}{again} [{node['address'][:SHORT]}]"
        for uri in node.get("content", ()):
            yield f"{indent}  content: {uri}"
        data = bytes.fromhex(node.get("bytes", "")) if with_bytes and not again else b""
        for start in range(0, len(data), _BYTES_A_LINE):
            yield f"{indent}  | {data[start : start + _BYTES_A_LINE].hex()}"
        if more := node.get("more"):
            yield f"{indent}  ... and {more} more"


def as_dot(root: Node) -> Iterator[str]:
    yield 'digraph trace {\n  rankdir=LR;\n  node [shape=box, fontname="sans-serif"];'
    drawn, edges = set(), set()
    for _, node in walk(root):
        if (address := node["address"]) not in drawn:
            drawn.add(address)
            lines = [f"{node['type'] or 'missing'} {address[:SHORT]}"]
            lines += textwrap.wrap(one_line(node["summary"]), 48)
            lines += textwrap.wrap(node.get("bytes", ""), 48)
            label = "\\n".join(_escaped(one_line(line)) for line in lines)
            yield f'  "{address}" [label="{label}"];'
        for child in node["children"]:
            edge = f'  "{address}" -> "{child["address"]}" [label="{child["role"]}"];'
            if edge not in edges:
                edges.add(edge)
                yield edge
    yield "}"


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
