"""Import cycles stay small and inside one folder. Imports in functions and under TYPE_CHECKING count too."""

import ast
from pathlib import Path

import cryo_daemon

ROOT = Path(cryo_daemon.__file__).parent
MAX_CYCLE_FILES = 3


def imported_files(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            # A module that is loaded by its name.
            names = [node.value.partition(":")[0]]
        else:
            continue
        for name in names:
            if name.startswith("cryo_daemon.") and name.replace(".", "_").isidentifier():
                base = ROOT.parent.joinpath(*name.split("."))
                candidates = (
                    one for at in (base, base.parent) for one in (at.with_suffix(".py"), at / "__init__.py")
                )
                yield next(one for one in candidates if one.exists())


def reachable(graph, start):
    found, waiting = set(), [start]
    while waiting:
        fresh = graph[waiting.pop()] - found
        found |= fresh
        waiting += fresh
    return found


def test_no_cycle_crosses_folders_or_holds_many_files():
    graph = {path: set(imported_files(path)) for path in ROOT.rglob("*.py")}
    assert ROOT / "store/store.py" in graph[ROOT / "vault/core/vault.py"]
    reach = {path: reachable(graph, path) for path in graph}
    cycles = {frozenset(other for other in reach[path] if path in reach[other]) for path in graph}
    too_large = [
        sorted(str(path.relative_to(ROOT)) for path in cycle)
        for cycle in cycles
        if len(cycle) > MAX_CYCLE_FILES or len({path.parent for path in cycle}) > 1
    ]
    assert not too_large
