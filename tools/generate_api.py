"""Writes docs/api.md from the signatures and docstrings in the source."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each section's title, page of the manual, and entries: a file, the prefix to show, and functions or classes.
SECTIONS = [
    ("Loading", "models.md", [
        ("registry.py", "fastbpe", "get_encoding list_encoding_names"),
        ("model.py", "fastbpe", "encoding_for_model encoding_name_for_model"),
        ("open_models.py", "fastbpe", "from_file from_pretrained"),
        ("standin.py", "fastbpe", "install_as_tiktoken"),
    ]),
    ("Encoding", "tiktoken.md", [("core.py", "enc", "Encoding"), ("_core.pyi", "enc", "EncodingBase")]),
    ("TokenBatch", "batches.md", [("batch.py", "batch", "TokenBatch")]),
    ("StreamDecoder", "serving.md", [("_core.pyi", "stream", "StreamDecoder")]),
    ("Corpora", "corpus.md", [
        ("corpus/job.py", "fastbpe.corpus", "tokenize"),
        ("corpus/job.py", "summary", "Summary"),
        ("corpus/verification.py", "fastbpe.corpus", "verify"),
        ("corpus/documents.py", "fastbpe.corpus", "read_documents"),
        ("corpus/reader.py", "fastbpe", "open_corpus"),
        ("corpus/reader.py", "corpus", "Corpus"),
    ]),
    ("Training", "training.md", [
        ("training/byte_level.py", "fastbpe", "train"),
        ("training/byte_level.py", "fastbpe.training", "train_from_files"),
        ("training/words.py", "fastbpe.training", "train_on_words"),
        ("training/words.py", "model", "WordMerges"),
    ]),
    ("Showing", "inspecting.md", [("viewing/__init__.py", "fastbpe", "show"), ("viewing/__init__.py", "view", "View")]),
    ("transformers", "servers.md", [("integrations/transformers.py", "fastbpe.integrations.transformers", "wrap")]),
]  # fmt: skip
INTRODUCTION = """<!-- written by tools/generate_api.py -->
# API reference

These names are public, as are those of tiktoken's `load`, `model` and `registry` modules.
"""


def entry(name: str, text: str | None) -> str:
    return f"- `{name}`" + (f"<br>{' '.join(text.split())}" if text else "")


def function(node: ast.FunctionDef, name: str) -> str:
    if "property" in (decorators := "".join(map(ast.unparse, node.decorator_list))) or "cached" in decorators:
        return entry(name, ast.get_docstring(node))
    arguments = copy.deepcopy(node.args)
    arguments.args = [argument for argument in arguments.args if argument.arg != "self"]
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return entry(f"{name}({ast.unparse(arguments).replace('=...', '=frozenset()')})", ast.get_docstring(node))


def members(node: ast.ClassDef, prefix: str) -> Iterator[str]:
    if text := ast.get_docstring(node):
        yield entry(node.name, text)
    attributes = [ast.unparse(member.target) for member in node.body if isinstance(member, ast.AnnAssign)]
    attributes += [
        target.attr
        for target in ast.walk(node)
        if isinstance(target, ast.Attribute)
        and isinstance(target.ctx, ast.Store)
        and ast.unparse(target.value) == "self"
    ]
    if public := [f"{prefix}.{name}" for name in dict.fromkeys(attributes) if not name.startswith("_")]:
        yield entry("`, `".join(public), None)
    for member in node.body:
        if isinstance(member, ast.FunctionDef) and "setter" not in "".join(map(ast.unparse, member.decorator_list)):
            if (node.name, member.name) == ("Encoding", "__init__"):
                yield function(member, "fastbpe.Encoding")
            elif not member.name.startswith("_"):
                yield function(member, f"{prefix}.{member.name}")


def page() -> str:
    lines = [INTRODUCTION]
    for title, manual, entries in SECTIONS:
        lines.append(f"## {title}\n\nSee [the manual]({manual}).\n")
        for file, prefix, names in entries:
            tree = ast.parse((ROOT / "fastbpe" / file).read_text("utf-8"))
            nodes = {node.name: node for node in tree.body if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
            for node in map(nodes.__getitem__, names.split()):
                lines += (
                    members(node, prefix)
                    if isinstance(node, ast.ClassDef)
                    else [function(node, f"{prefix}.{node.name}")]
                )
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    (ROOT / "docs" / "api.md").write_text(page(), "utf-8")
