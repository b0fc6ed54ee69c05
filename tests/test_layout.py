"""The rules of the layout that import-linter cannot state."""

import graphlib
import re
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]


def test_no_import_circles_lazy_and_type_only_ones_included():
    graph = grimp.build_graph("emu", "kernels", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_only_the_compiler_touches_numbas_internals():
    internals = re.compile(r"^\s*(from|import) (numba\.(core|np|cpython)|llvmlite)", re.MULTILINE)
    files = [path for package in ("emu", "kernels") for path in (ROOT / package).rglob("*.py")]
    assert {path.parent.name for path in files if internals.search(path.read_text())} == {"compiler"}


def test_few_modules_lie_loose():
    assert len(list((ROOT / "emu").glob("*.py"))) <= 5
