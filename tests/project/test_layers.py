"""The structure of the package: imports point one way, and each kind of plumbing is done in one place."""

import ast
import collections
import graphlib
import re

import pytest
import resources

PACKAGE = resources.ROOT / "fastbpe"
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix("__init__").rstrip("."): path
    for path in PACKAGE.rglob("*.py")
}
# A module may import from its own layer and from those before it. Its top folder places it.
LAYERS = [
    "_util version _pyinstaller _startup",
    "_spec _core",
    "_compile _rows",
    "_formats batch",
    "_encoding",
    "chat",
    "core",
    "model registry load",
    "_loading _documents",
    "corpus training integrations viewing",
    "cli",
    "__main__",
]


def layer_of(module):
    places = {name: number for number, names in enumerate(LAYERS) for name in names.split()}
    return places[module.partition(".")[0]]


def folder_of(module):
    """A module at the top counts as a folder of its own."""
    is_package = module in MODULES and MODULES[module].name == "__init__.py"
    return module if is_package else module.rpartition(".")[0] or module


def order_of_folders(graph):
    """Raises CycleError if two folders import each other, even through different modules."""
    folders = collections.defaultdict(set)
    for module, uses in graph.items():
        folders[folder_of(module)] |= set(map(folder_of, uses)) - {folder_of(module)}
    return list(graphlib.TopologicalSorter(folders).static_order())


def tree_of(module):
    return ast.parse(MODULES[module].read_text("utf-8"))


def imports_of(module):
    """Lazy ones too."""
    names = set()
    for node in ast.walk(tree_of(module)):
        if isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("lazy.Module", "lazy.load"):
            names.add(getattr(node.args[0], "value", ""))
    ours = (name.removeprefix("fastbpe.") for name in names if name.startswith("fastbpe."))
    return {name if name in MODULES else name.rpartition(".")[0] for name in ours} - {""}


def test_every_module_has_a_layer():
    assert {layer_of(module) for module in MODULES if module} == set(range(len(LAYERS)))
    with pytest.raises(KeyError):
        layer_of("a_new_module")


def test_imports_point_one_way():
    graph = {module: imports_of(module) for module in MODULES if module}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 80  # a cycle raises
    assert not [(module, used) for module, uses in graph.items() for used in uses if layer_of(used) > layer_of(module)]


def test_folders_import_each_other_one_way():
    graph = {module: imports_of(module) for module in MODULES if module}
    order = order_of_folders(graph)
    assert order.index("corpus.shards") < order.index("corpus.jobs") < order.index("corpus.mixing")
    graph["corpus.jobs.units"].add("corpus.mixing.chance")  # no cycle of modules, and all in one layer
    with pytest.raises(graphlib.CycleError):
        order_of_folders(graph)


def test_no_function_imports():
    """`lazy.Module` is the one way to import late, because it is safe with `fork`."""
    for module in MODULES:
        functions = [node for node in ast.walk(tree_of(module)) if isinstance(node, ast.FunctionDef)]
        nodes = (node for function in functions for node in ast.walk(function))
        assert not [node.lineno for node in nodes if isinstance(node, (ast.Import, ast.ImportFrom))], module


@pytest.mark.parametrize(
    ("pattern", "owner"),
    [
        (r"fcntl|os\.(replace|rename|fsync|geteuid)\b", "_util.storage"),
        (r"import_module|register_at_fork|pip install", "_util.lazy"),
        (r"\._(bpe_engine|spec|to_spec|special_tokens|special_token_values|mergeable_ranks|pat_str)\b", "core"),
    ],
)
def test_one_module_does_it(pattern, owner):
    sources = {
        module: re.sub(r"(?m)^ *from .*|fastbpe\._\w+", "", path.read_text("utf-8")) for module, path in MODULES.items()
    }
    assert [module for module, source in sources.items() if re.search(pattern, source)] == [owner]
