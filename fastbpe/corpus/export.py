"""`pack`: a corpus's packed rows as one Parquet file, which appears whole or not at all."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastbpe._documents import stores
from fastbpe._documents.sources import Path
from fastbpe._rows.pack import IGNORED, Row
from fastbpe._util import lazy
from fastbpe._util.arguments import check_choice
from fastbpe._util.progress import Progress
from fastbpe.corpus.jobs.workspace import is_harmless
from fastbpe.corpus.packing.index import TooLong
from fastbpe.corpus.packing.parquet_formats import FORMATS, Format
from fastbpe.corpus.packing.rows import PackedRows
from fastbpe.corpus.reader import Corpus
from fastbpe.corpus.shards.origins import OriginReader
from fastbpe.corpus.shards.writer import StagedFile

if TYPE_CHECKING:
    import pyarrow
    from pyarrow import parquet
else:
    pyarrow = lazy.Module("pyarrow")
    parquet = lazy.Module("pyarrow.parquet")

VERSION = 1
_LIST = "_too_long.jsonl"  # Arrow's readers of a folder pass over names that start with an underscore or a dot
_GROUP_TOKENS = 1 << 20  # Megatron-Bridge reads a whole row group to get one row
_MOST_GROUP_ROWS = 10_000


class PackSummary(NamedTuple):
    """The result of `pack`. `path` is the Parquet file, and `fill` is the share of the rows' room that is used.

    `split`, `truncated` and `dropped` count the documents that were longer than a row, and `too_long_list` is the
    file that names each of them. `untrained_rows` counts the rows that have no label.
    """

    path: str
    rows: int
    tokens: int
    trained_tokens: int
    fill: float
    split: int
    truncated: int
    dropped: int
    too_long_list: str | None
    untrained_rows: int


class _Target(NamedTuple):
    folder: str
    name: str
    list_name: str

    @classmethod
    def of(cls, output: str, format: Format) -> _Target:
        if not output.lower().endswith(".parquet"):
            return cls(output, f"packed{format.ending}", _LIST)
        if not output.endswith(format.ending):
            raise ValueError(f"The name of a file in this format must end in {format.ending}. Rename {output}.")
        name = os.path.basename(output)
        return cls(os.path.dirname(output) or os.curdir, name, f"_{name.removesuffix(format.ending)}{_LIST}")

    def path(self, name: str) -> str:
        return stores.join(self.folder, name)

    def prepare(self, owns_folder: bool) -> None:
        """Clears away what a run that was killed has left."""
        store = stores.of(self.folder)
        names = store.names(self.folder)
        left = [name for name in names if name == self.list_name or name.startswith(f".{self.name}.")]
        if self.name in names:
            raise ValueError(f"{self.path(self.name)} exists already. Delete it, or choose another `output`.")
        if owns_folder and (others := sorted(name for name in names if name not in left and not is_harmless(name))):
            raise ValueError(
                f"{self.folder} contains other files, such as {others[0]!r}. Move them, or use an empty folder."
            )
        store.remove(list(map(self.path, left)))
        if not stores.is_remote(self.folder):
            os.makedirs(self.folder, exist_ok=True)


def _groups(rows: PackedRows) -> Iterator[list[Row]]:
    step = min(max(_GROUP_TOKENS // rows.length, 1), _MOST_GROUP_ROWS)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def _table(group: list[Row], format: Format, schema: Any) -> Any:
    rows = list(map(format.columns, group))
    columns = []
    for name, kind in format.types.items():
        offsets = np.cumsum([0, *(len(row[name]) for row in rows)]).astype(np.int32)
        values = np.concatenate([row[name] for row in rows]).astype(kind)
        columns.append(pyarrow.ListArray.from_arrays(offsets, values))
    return pyarrow.table(columns, schema=schema)


def _write(staged: StagedFile, rows: PackedRows, format: Format, about: str, progress: Progress) -> tuple[int, int]:
    """Returns the number of labels, and that of the rows that have none."""
    fields = [(name, pyarrow.list_(pyarrow.type_for_alias(kind))) for name, kind in format.types.items()]
    schema = pyarrow.schema(fields, {"fastbpe": about})
    trained = untrained_rows = 0
    with parquet.ParquetWriter(staged.file, schema) as writer:
        for group in _groups(rows):
            writer.write_table(_table(group, format, schema))
            labels = [int(np.count_nonzero(row["labels"] != IGNORED)) for row in group]
            trained += sum(labels)
            untrained_rows += labels.count(0)
            progress.advance(len(group), sum(len(row["input_ids"]) for row in group))
    return trained, untrained_rows


def _list_long_documents(corpus: Corpus, rows: PackedRows, action: str, target: _Target) -> None:
    origins = OriginReader(corpus.folder, corpus.manifest)
    with StagedFile(target.folder, f".{target.name}.list") as staged:
        for document in map(int, rows.long_documents):
            file, line = origins.find(document) or (None, None)
            entry = {
                "document": document,
                "file": file,
                "line": line,
                "tokens": len(corpus[document]),
                "action": action,
            }
            staged.append(json.dumps(entry).encode() + b"\n")
        staged.publish(target.folder, target.list_name)


def pack(
    folder: Path,
    output: Path,
    *,
    length: int,
    format: str,
    seed: int = 0,
    too_long: TooLong | None = None,
    progress: bool = False,
) -> PackSummary:
    """Writes the rows of `Corpus.packed` as a Parquet file for a trainer, and returns a PackSummary.

    Args:
        folder: A corpus on a local disk.
        output: A new or empty folder, or the name of the Parquet file itself. It may be in an object store.
        format: "trl" or "megatron-bridge".
        length, seed, too_long: As in `Corpus.packed`.

    Raises:
        ValueError: The output exists, no row is left, or a conversation is too long and `too_long` is not given.

    Example:
        >>> _ = fastbpe.corpus.tokenize_texts(["hello world", "again"], "tokens", enc)
        >>> fastbpe.corpus.pack("tokens", "rows", length=8, format="trl").fill
        0.625
    """
    check_choice("format", format, FORMATS)
    lazy.load("pyarrow.parquet")  # before the long work
    corpus = Corpus(folder)
    if corpus.manifest["tokenizer"]["n_vocab"] > 2**31:
        raise ValueError("The trainers read ids as int32, which cannot hold this tokenizer's. Use corpus.packed.")
    place = stores.locate(output)
    target = _Target.of(place, FORMATS[format])
    rows = corpus.packed(length, seed=seed, too_long=too_long)
    if not rows:
        raise ValueError("There are no rows, because every document is empty or is dropped. Give a larger `length`.")
    target.prepare(owns_folder=target.folder == place)
    action = {"truncate": "truncated", "drop": "dropped"}.get(too_long or "", "split")
    settings = {"format": format, "length": rows.length, "seed": int(seed), "too_long": too_long}
    about = json.dumps({"version": VERSION, **settings, "tokenizer": corpus.manifest["tokenizer"]})
    with (
        StagedFile(target.folder, f".{target.name}") as staged,
        Progress("packing", len(rows), shown=progress, counts="rows") as bar,
    ):
        trained, untrained_rows = _write(staged, rows, FORMATS[format], about, bar)
        if len(rows.long_documents):
            _list_long_documents(corpus, rows, action, target)
        staged.publish(target.folder, target.name)
    counts = {"split": 0, "truncated": 0, "dropped": 0} | {action: len(rows.long_documents)}
    return PackSummary(
        path=target.path(target.name),
        rows=len(rows),
        tokens=rows.n_tokens,
        trained_tokens=trained,
        fill=rows.fill,
        too_long_list=target.path(target.list_name) if len(rows.long_documents) else None,
        untrained_rows=untrained_rows,
        **counts,
    )
