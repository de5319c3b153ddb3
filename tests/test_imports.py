"""Imports point one way: a part of the package may import only from the rows above its own."""

import ast
from pathlib import Path

import lsm_seg

ORDER = """
_base
core
io
superpixels
unaries
models
baselines regions stages
pipeline
evaluation
report
batch
cli
__init__ __main__
"""
ROW = {part: row for row, line in enumerate(ORDER.splitlines()) for part in line.split()}


def imported_parts(source):
    for node in ast.walk(ast.parse(source.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                package, *inner = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if package == "lsm_seg" and inner != ["__version__"]:
                    yield from inner[:1]


def test_imports_point_upward():
    root = Path(lsm_seg.__file__).parent
    for source in root.rglob("*.py"):
        own = source.relative_to(root).parts[0].removesuffix(".py")
        for part in imported_parts(source):
            assert part == own or ROW[part] < ROW[own], f"{source} imports {part}"
