"""The end of a job, once every unit is done: the single file, the list of what was skipped, and the manifest."""

from __future__ import annotations

import json
import os
from typing import Any

import numpy as np

from fastbpe._util import storage
from fastbpe._util.storage import write_atomically
from fastbpe.corpus import layouts, manifest
from fastbpe.corpus.run.plan import Unit
from fastbpe.corpus.run.workspace import COMPLETING, Checkpoint, Workspace
from fastbpe.corpus.run.writer import ShardWriter, read_offsets

_IDS_AT_ONCE = 1 << 20


def _join(workspace: Workspace, shards: list[manifest.Shard]) -> manifest.Shard:
    layout = workspace.plan.layout
    writer = ShardWriter(layout, workspace.scratch, manifest.SINGLE_STEM)
    try:
        for shard in shards:
            ids_path, offsets_path = (workspace.path(file["name"]) for file in shard["files"])
            for offsets in read_offsets(offsets_path, shard["documents"]):
                writer.add_documents(offsets)
            with open(ids_path, "rb") as file:
                file.seek(layouts.NPY_HEADER_BYTES)
                while len(ids := np.fromfile(file, layout.dtype, _IDS_AT_ONCE)):
                    writer.add_ids(ids)
        return writer.finish(workspace.folder)
    finally:
        writer.discard()


def _list_skipped(workspace: Workspace, work: list[tuple[Unit, list[Checkpoint]]]) -> manifest.File:
    path = os.path.join(workspace.folder, manifest.SKIPPED)
    with storage.atomic_file(path, scratch=workspace.scratch) as whole:
        lines_before = 0
        for unit, checkpoints in work:
            lines_before *= unit.starts_mid_text
            for number in (number for number, checkpoint in enumerate(checkpoints) if checkpoint.skipped):
                with open(workspace.path(f"{unit.stem(number)}.skipped")) as part:
                    for entry in map(json.loads, part):
                        whole.write(json.dumps(entry | {"line": entry["line"] + lines_before}).encode() + b"\n")
            lines_before += checkpoints[-1].record
    return manifest.describe_file(path, manifest.SKIPPED)


def _nothing_read(workspace: Workspace, work: list[tuple[Unit, list[Checkpoint]]]) -> ValueError:
    for unit, checkpoints in work:
        if checkpoints[0].skipped:
            with open(workspace.path(f"{unit.stem(0)}.skipped")) as part:
                first = json.loads(part.readline())
            return ValueError(f"Every record was skipped. In {first['file']}, {first['cause']}")
    return ValueError("The inputs hold no documents: they are empty or blank.")


def complete(workspace: Workspace, description: dict[str, Any], work: list[tuple[Unit, list[Checkpoint]]]) -> None:
    shards = [checkpoint.shard for _, checkpoints in work for checkpoint in checkpoints if checkpoint.shard]
    skipped = sum(checkpoint.skipped for _, checkpoints in work for checkpoint in checkpoints)
    if not shards:
        error = _nothing_read(workspace, work)
        workspace.clear()
        raise error
    write_atomically(workspace.path(COMPLETING), b"")
    if workspace.plan.single:
        shards = [_join(workspace, shards)]
    content = manifest.Manifest(
        fastbpe_corpus=manifest.VERSION,
        tokenizer=description["tokenizer"],
        options=description["options"],
        documents=sum(shard["documents"] for shard in shards),
        tokens=sum(shard["tokens"] for shard in shards),
        skipped=skipped,
        skipped_list=_list_skipped(workspace, work) if skipped else None,
        inputs=description["inputs"],
        shards=shards,
    )
    storage.sync(workspace.folder)
    with storage.atomic_file(os.path.join(workspace.folder, manifest.NAME), scratch=workspace.scratch) as file:
        file.write(json.dumps(content, indent=1).encode() + b"\n")
    storage.sync(workspace.folder)
