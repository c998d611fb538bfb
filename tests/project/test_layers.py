"""Imports point one way."""

import ast
import graphlib

import resources

PACKAGE = resources.ROOT / "fastbpe"
# A module may import from its own layer and those before it. Any that is not named is in the first.
LAYERS = [set(), {"core"}, {"registry", "model", "open_models", "standin", "lookup"},
          {"corpus", "integrations", "viewing"}, {"training"}, {"cli"}, {"__main__"}]  # fmt: skip


def imports(node):
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


def test_imports_point_one_way():
    paths = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    modules = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {}
    for module, path in modules.items():
        names = (
            name if name in modules else name.rpartition(".")[0] for name in imports(ast.parse(path.read_text("utf-8")))
        )
        graph[module] = {name for name in names if name in modules and name != "fastbpe"}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 80  # a cycle raises

    def layer(module):
        return next((number for number, names in enumerate(LAYERS) if module.split(".")[1] in names), 0)

    del graph["fastbpe"]
    assert not [(module, used) for module, uses in graph.items() for used in uses if layer(used) > layer(module)]
