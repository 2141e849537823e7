"""One name means one thing."""

import ast
from collections import defaultdict
from pathlib import Path

import steadfit.core


def constants_of(path):
    statements = [
        node for node in ast.parse(path.read_text("utf-8")).body if isinstance(node, ast.Assign | ast.AnnAssign)
    ]
    names = [node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Name)]
    return {name.id for name in names if isinstance(name.ctx, ast.Store) and name.id.isupper()}


def test_no_constant_is_defined_twice_in_the_core():
    core, homes = Path(steadfit.core.__file__).parent, defaultdict(list)
    for path in core.rglob("*.py"):
        for name in constants_of(path):
            homes[name].append(path.relative_to(core).as_posix())
    assert "HONEST" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
