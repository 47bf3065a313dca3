"""The package's imports point down the list of families, and form no circle."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import dioid

# Bottom first, the same under dioid and dioid.torch. A module may import its own layer and those
# before it.
LAYERS = [
    "_openmp",
    "_native",
    "_rules",
    "_base",
    "plans",
    "_movement",
    "_topk",
    "_reduce",
    "_sparsemax",
    "_scan",
    "_tokens",
    "_algebra",
    "_elementwise",
    "_matmul",
    "semirings",
    "_structures",
    "structures",
    "_speech",
    "_tagging",
    "_crf",
    "",  # a front end's __init__
    "__main__",
]

SITE = Path(dioid.__file__).parents[1]
FILES = {
    ".".join(path.relative_to(SITE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (SITE / "dioid").rglob("*.py*")
    if path.suffix in (".py", ".pyi")
}


def imports_of(path):
    package = ".".join(path.relative_to(SITE).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{source}.{alias.name}" if f"{source}.{alias.name}" in FILES else source


IMPORTS = {module: set(imports_of(path)) & FILES.keys() for module, path in FILES.items()}
EDGES = [(module, imported) for module in IMPORTS for imported in IMPORTS[module]]


def layer(module):
    family = module.removeprefix("dioid").removeprefix(".torch").removeprefix(".").split(".")[0]
    return LAYERS.index(family)


def test_imports_form_no_circle():
    TopologicalSorter(IMPORTS).prepare()  # raises CycleError, which names the circle


def test_imports_point_down():
    assert ("dioid.torch._matmul", "dioid.torch._algebra.arithmetic") in EDGES
    assert [(a, b) for a, b in EDGES if layer(a) < layer(b)] == []


def test_the_front_ends_share_only_the_rules_and_the_extension():
    crossing = [b for a, b in EDGES if a.startswith("dioid.torch") != b.startswith("dioid.torch")]
    assert {LAYERS[layer(module)] for module in crossing} == {"_native", "_rules"}


def private_names_of_pytorch(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = [ast.unparse(node)] if isinstance(node, ast.Attribute) else []
        if isinstance(node, ast.ImportFrom) and not node.level:
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        yield from (name for name in names if re.match(r"torch(\.\w+)*\._[a-zA-Z]", name))


def test_one_file_uses_pytorchs_private_names():
    users = [module for module, path in FILES.items() if any(private_names_of_pytorch(path))]
    assert users == ["dioid.torch._base.internals"]
