"""Joins modules that a board always loads together, as a linker does.

On a Pico each module takes 12 ms to find before a byte of it is read, and holds its own tables in
the heap. Constants become their values, imports point to each name's new home, and
`_runtime.load` learns the new home of each module that is loaded by name. A board also keeps the
name of every parameter, so those that no caller can name are numbered.
"""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

PACKAGE = "__init__"
# MicroPython looks for a built-in name through most of the module's own, which on a Pico takes
# longer than the call. So a module gets its own name for each of these that it uses.
_BUILT_IN = ("bytes", "len", "max", "memoryview", "min", "type")


def link(
    sources: Mapping[str, str], bundles: Mapping[str, Sequence[str]], public: Collection[str] = ()
) -> dict[str, str]:
    """Modules go by their dotted names. A bundle lists its members, each after those that it needs.

    A member that is not among the sources is passed over. `public` has the functions and classes
    that programs call.
    """
    bodies = {name: list(_at_run_time(ast.parse(text))) for name, text in sources.items()}
    _number_parameters([line for body in bodies.values() for line in body], public)
    homes = {name: name for name in sources}
    homes |= {
        name: home for home, members in bundles.items() for name in members if name in sources
    }
    constants = {name: dict(filter(None, map(_constant, body))) for name, body in bodies.items()}
    imported = {_origin(name, line) for name, body in bodies.items() for line in body}
    moved = {
        name: "" if home == PACKAGE else home
        for name, home in homes.items()
        if name != home and name not in imported
    }
    linked = {}
    for home in dict.fromkeys(homes.values()):
        members = [name for name in bundles.get(home, [home]) if name in sources]
        joined = [line for name in members for line in _rewritten(name, bodies, homes, constants)]
        text = ast.unparse(ast.Module(list(_each_once(joined, moved)), []))
        linked[home] = "".join(f"{n} = {n}\n" for n in _BUILT_IN if f"{n}(" in text) + text
    return linked


def _at_run_time(module: ast.Module) -> Iterator[ast.stmt]:
    for line in module.body:
        if isinstance(line, ast.If) and ast.unparse(line.test) == "TYPE_CHECKING":
            yield from line.orelse
        elif _defines(line) != "TYPE_CHECKING":
            yield line


def _number_parameters(lines: list[ast.stmt], public: Collection[str]) -> None:
    named = {node.arg for line in lines for node in ast.walk(line) if isinstance(node, ast.keyword)}
    for line in lines:
        for function in line.body if isinstance(line, ast.ClassDef) else [line]:
            if not isinstance(function, ast.FunctionDef):
                continue
            if _defines(line) in public and not re.match("_[^_]", function.name):
                continue
            given = function.args.args
            numbers = {one.arg: f"_{at}" for at, one in enumerate(given) if one.arg not in named}
            for node in (*given, *(node for part in function.body for node in ast.walk(part))):
                if isinstance(node, ast.arg):
                    node.arg = numbers.get(node.arg, node.arg)
                elif isinstance(node, ast.Name):
                    node.id = numbers.get(node.id, node.id)


def _defines(line: ast.stmt) -> str | None:
    match line:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return None


def _constant(line: ast.stmt) -> tuple[str, int] | None:
    match line:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name("const"), [value])):
            return name, ast.literal_eval(value)
    return None


def _origin(module: str, line: ast.stmt) -> str | None:
    """The module of ours that a line imports from."""
    if not (isinstance(line, ast.ImportFrom) and line.level):
        return None
    return ".".join([*module.split(".")[: -line.level], line.module or PACKAGE])


def _rewritten(
    module: str,
    bodies: Mapping[str, list[ast.stmt]],
    homes: Mapping[str, str],
    constants: Mapping[str, Mapping[str, int]],
) -> Iterator[ast.stmt]:
    values = dict(constants[module])

    class Folding(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.Constant(values[node.id]) if node.id in values else node

    for line in bodies[module]:
        origin = _origin(module, line)
        if origin and isinstance(line, ast.ImportFrom):
            values |= {
                one.name: constants[origin][one.name]
                for one in line.names
                if one.name in constants[origin]
            }
            names = [one for one in line.names if one.name not in (*values, "const")]
            home = homes[origin]
            if names and home != homes[module]:
                level = homes[module].count(".") + 1
                yield ast.ImportFrom(None if home == PACKAGE else home, names, level)
        elif not _constant(line):
            yield Folding().visit(line)


def _each_once(lines: list[ast.stmt], moved: Mapping[str, str]) -> Iterator[ast.stmt]:
    seen: dict[str, str] = {}
    for line in lines:
        text = ast.unparse(line)
        name = _defines(line) or text
        if name == "MOVED":
            yield from ast.parse(f"MOVED = {dict(moved)!r}").body
        elif name not in seen:
            yield line
        elif seen[name] != text:
            raise ValueError(f"two modules of one bundle define {name}")
        seen[name] = text
