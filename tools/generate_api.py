"""Writes docs/api.md from the signatures and docstrings in the source."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fastbpe import _core

ROOT = Path(__file__).resolve().parent.parent
# Each section's title, page of the manual, and entries: a file, the prefix to show, and functions or classes.
SECTIONS = [
    ("Loading", "models.md", [
        ("registry.py", "fastbpe", "get_encoding list_encoding_names"),
        ("model.py", "fastbpe", "encoding_for_model encoding_name_for_model"),
        ("_loading/open_models.py", "fastbpe", "from_file from_pretrained"),
        ("integrations/loading.py", "fastbpe", "from_transformers"),
        ("_loading/as_tiktoken.py", "fastbpe", "install_as_tiktoken"),
    ]),
    ("Encoding", "tiktoken.md", [("_core.pyi", "enc", "EncodingBase"), ("core.py", "enc", "Encoding")]),
    ("Chat", "chat.md", [("chat/chat.py", "chat", "Chat")]),
    ("TokenBatch", "batches.md", [("batch.py", "batch", "TokenBatch")]),
    ("StreamDecoder", "streaming-and-budgets.md", [("_core.pyi", "stream", "StreamDecoder")]),
    ("Corpora", "corpus.md", [
        ("corpus/job.py", "fastbpe.corpus", "tokenize"),
        ("corpus/job.py", "fastbpe.corpus", "tokenize_texts"),
        ("corpus/job.py", "summary", "Summary"),
        ("corpus/mixing/job.py", "fastbpe.corpus", "mix"),
        ("corpus/mixing/job.py", "summary", "MixSummary"),
        ("corpus/mixing/job.py", "source", "SourceShare"),
        ("corpus/verification.py", "fastbpe.corpus", "verify"),
        ("_documents/documents.py", "fastbpe.corpus", "read_documents"),
        ("corpus/reader.py", "fastbpe", "open_corpus"),
        ("corpus/reader.py", "corpus", "Corpus"),
        ("corpus/reader.py", "windows", "Windows"),
    ]),
    ("Packed rows", "fine-tuning.md", [
        ("corpus/packing/rows.py", "rows", "PackedRows BoundedWindows LabeledRows"),
        ("_rows/pack.py", "fastbpe.corpus", "collate_padded collate_flat"),
        ("corpus/export.py", "fastbpe.corpus", "pack"),
        ("corpus/export.py", "summary", "PackSummary"),
    ]),
    ("Training", "training.md", [
        ("training/trainers.py", "fastbpe", "train"),
        ("training/trainers.py", "fastbpe.training", "train_from_files"),
        ("training/extending.py", "fastbpe.training", "extend old_ids"),
        ("training/words.py", "fastbpe.training", "train_on_words"),
        ("training/words.py", "model", "WordMerges"),
    ]),
    ("Showing", "inspecting.md", [("viewing/__init__.py", "fastbpe", "show"), ("viewing/__init__.py", "view", "View")]),
    ("transformers", "integrations.md", [
        ("integrations/transformers.py", "fastbpe.integrations.transformers", "wrap"),
    ]),
]  # fmt: skip
INTRODUCTION = """<!-- written by tools/generate_api.py -->
# API reference

These names are public, and so are those in the `load`, `model` and `registry` modules that tiktoken has.
The examples assume `import fastbpe`, `from pathlib import Path` and `enc = fastbpe.get_encoding("gpt2")`.

| type | meaning |
|---|---|
| `Allowed` | `"all"`, or a set of special tokens' texts |
| `Disallowed` | `"all"`, or a collection of special tokens' texts |
| `Ids` | a sequence of int, or a NumPy array of integers |
| `Conversation` | a list of messages, or a [record](chat.md#records) |
| `Tools` | a list of JSON schemas, or `None` |
| `Path` | a str or a path object |
| `EncodingOrName` | an `Encoding`, or any name or path that [`-e`](cli.md) accepts |
"""


class Entry(NamedTuple):
    name: str
    declaration: str
    docstring: str
    is_call: bool = False


def function(node: ast.FunctionDef, name: str, docstring: str) -> Entry:
    result = ast.unparse(node.returns) if node.returns else "None"
    if re.search("property|cached", "".join(map(ast.unparse, node.decorator_list))):
        return Entry(name, f"{name}: {result}", docstring)
    arguments = re.sub(r"^self(, )?", "", ast.unparse(node.args)).replace("=...", "=frozenset()")
    arguments = arguments.replace("DEFAULT_FIELD", "'text'").replace(" | Files", "")
    return Entry(name, f"{name}({arguments}) -> {result}", docstring, is_call=True)


def members(node: ast.ClassDef, prefix: str, is_native: bool) -> Iterator[Entry]:
    attributes = {
        ast.unparse(target).removeprefix("self."): f": {ast.unparse(annotation)}" if annotation else ""
        for part in ast.walk(node)
        for target, annotation in [(getattr(part, "target", part), getattr(part, "annotation", None))]
        if (isinstance(part, ast.AnnAssign) and part in node.body)
        or (isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store) and ast.unparse(part.value) == "self")
    }
    public = [f"{prefix}.{name}{kind}" for name, kind in attributes.items() if not name.startswith("_")]
    if public or ast.get_docstring(node):
        yield Entry(node.name, "\n".join(public), ast.get_docstring(node) or "")
    for member in node.body:
        if not isinstance(member, ast.FunctionDef):
            continue
        if re.search("setter|overload", "".join(map(ast.unparse, member.decorator_list))):
            continue
        if (node.name, member.name) == ("Encoding", "__init__"):
            yield function(member, "fastbpe.Encoding", ast.get_docstring(member) or "")
        elif not member.name.startswith("_"):
            native = is_native and inspect.getdoc(getattr(getattr(_core, node.name), member.name))
            yield function(member, f"{prefix}.{member.name}", native or ast.get_docstring(member) or "")


def entries(sources: list[tuple[str, str, str]]) -> Iterator[Entry]:
    for file, prefix, names in sources:
        tree = ast.parse((ROOT / "fastbpe" / file).read_text("utf-8"))
        nodes = {node.name: node for node in tree.body if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
        for node in map(nodes.__getitem__, names.split()):
            if isinstance(node, ast.ClassDef):
                yield from members(node, prefix, file.endswith(".pyi"))
            else:
                yield function(node, f"{prefix}.{node.name}", ast.get_docstring(node) or "")


def paragraph(text: str) -> str:
    title, _, body = text.partition(":\n")
    if title == "Example":
        return f"```pycon\n{textwrap.dedent(body)}\n```"
    if title in ("Args", "Raises"):
        form = r"- `\1`: " if title == "Args" else r"- Raises `\1`: "
        return re.sub(r"(?m)^    ([^:]+): ", form, body)
    return text


def page() -> str:
    parts = [INTRODUCTION.rstrip()]
    for title, manual, sources in SECTIONS:
        parts.append(f"## {title}\n\nSee [the manual]({manual}).")
        for entry in entries(sources):
            parts.append(f"### {entry.name}")
            if entry.declaration:
                lines = (textwrap.fill(line, 110, subsequent_indent="    ") for line in entry.declaration.splitlines())
                parts.append("\n".join(["```py", *lines, "```"]))
            parts += map(paragraph, filter(None, entry.docstring.split("\n\n")))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (ROOT / "docs" / "api.md").write_text(page(), "utf-8")
